#include "engine/plan_cache.hpp"

#include <algorithm>
#include <cmath>

namespace tessera {
namespace {

constexpr std::size_t most_plans = 32;
// Stealing mends what this much costs.
constexpr double drift_allowed = 0.02;

// All that a plan depends on, but for the speeds. Addresses, strides and scalars are not among it.
std::vector<Index> form_of_problem(const Product& product, std::span<const Worker> workers) {
  std::vector<Index> form;
  const auto note = [&](auto... values) { (form.push_back(static_cast<Index>(values)), ...); };
  note(product.partial, product.epilogue.any());
  for (const Matrix* view : {&product.a, &product.b, &product.c}) {
    note(view->type, view->rows(), view->columns(), view->transposed, view->conjugated,
         view->structure, view->lower, view->items.count, view->items.of_a_batch());
    if (view->structure != Structure::general)
      note(view->region.rows.first - view->region.columns.first);
  }
  for (const Worker& worker : workers) {
    note(worker.index, worker.budget, worker.starves_others, worker.model.profiles.size());
    for (const Profile& profile : worker.model.profiles)
      note(profile.family, worker.model.start_seconds(profile) > 0);
  }
  return form;
}

}  // namespace

Plan PlanCache::plan(const Product& product, std::span<const Worker> workers,
                     const std::function<Plan()>& make) {
  Entry wanted{form_of_problem(product, workers), {}, {}};
  for (const Worker& worker : workers)
    wanted.speeds.push_back(worker.model.fastest().best_rate() / worker.model.correction);
  const auto is_near = [](double one, double other) {
    return std::abs(one - other) <= drift_allowed * other;
  };
  {
    const std::lock_guard lock(mutex_);
    const auto known = std::ranges::find(entries_, wanted.form, &Entry::form);
    if (known != entries_.end() && std::ranges::equal(known->speeds, wanted.speeds, is_near)) {
      entries_.splice(entries_.begin(), entries_, known);
      return known->plan;
    }
    if (known != entries_.end()) entries_.erase(known);
  }
  wanted.plan = make();
  const std::lock_guard lock(mutex_);
  if (entries_.size() == most_plans) entries_.pop_back();
  return entries_.emplace_front(std::move(wanted)).plan;
}

}  // namespace tessera
