#include "plan/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"

namespace tessera {

double Profile::rate(const Box& box) const {
  // The cube that does as many flops for each element that it touches: the edges' harmonic mean.
  const auto inverse = [](Range range) { return 1 / static_cast<double>(range.count); };
  const double edge = 3 / (inverse(box.rows) + inverse(box.columns) + inverse(box.depth));

  // Below the smallest point a kernel is bound by the elements that it touches, not by its flops.
  if (edge <= rates.front().edge) return rates.front().rate * edge / rates.front().edge;
  const auto above = std::ranges::lower_bound(rates, edge, {}, &RatePoint::edge);
  if (above == rates.end()) return rates.back().rate;
  const RatePoint& below = *(above - 1);
  return std::lerp(below.rate, above->rate,
                   std::log(edge / below.edge) / std::log(above->edge / below.edge));
}

double Profile::best_rate() const { return std::ranges::max(rates, {}, &RatePoint::rate).rate; }

const Profile& CostModel::profile(Family family) const {
  // Diagonal tiles are a small part of the work, and are not measured.
  if (family == Family::triangular) return fastest();
  const auto found = std::ranges::find(profiles, family, &Profile::family);
  if (found == profiles.end()) throw Failure(Fault::internal, "no profile of {}", name_of(family));
  return *found;
}

const Profile& CostModel::fastest() const {
  return *std::ranges::max_element(profiles, {}, &Profile::best_rate);
}

void CostModel::observe(Family family, const Box& box, double seconds) {
  // Short kernels say little, and no single one may say much: a machine has its stalls.
  constexpr double telling_seconds = 0.2;
  constexpr double heaviest_weight = 0.3;
  // A family's first kernel waits for its program to be loaded or compiled.
  if (!std::exchange(has_run[static_cast<std::size_t>(family)], true)) return;
  const double predicted = kernel_seconds(profile(family), box);
  const double weight = std::min(heaviest_weight, std::max(seconds, predicted) / telling_seconds);
  correction *= std::pow(std::clamp(seconds / predicted, 0.25, 4.0), weight);
  correction = std::clamp(correction, 1e-3, 1e3);
}

}  // namespace tessera
