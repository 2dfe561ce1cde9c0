#include "api/engine.hpp"

#include <algorithm>
#include <utility>

#include "api/reports.hpp"
#include "backends/host/host_device.hpp"
#include "backends/host/system_blas.hpp"
#include "core/clock.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/tile_form.hpp"
#include "ops/gemm.hpp"

namespace tessera {
namespace {

// A core does this much in the time of the quickest round trip to a device, so smaller calls need
// not even start OpenCL to find out.
constexpr double never_worth_offloading = 2.0 * 128 * 128 * 128;

bool names_only_host(const Configuration& configuration) {
  return configuration.devices == std::vector<std::string>{"host"};
}

}  // namespace

Engine::Engine(Configuration configuration) : configuration_(std::move(configuration)) {
  if (configuration_.kernel == Family::clblast && !opencl::have_clblast()) {
    throw Failure(Fault::setting,
                  "kernel is clblast, but this build has no CLBlast; use auto, packed or tiled");
  }
  if (!configuration_.stats.empty()) check_writable(configuration_.stats);
  const bool may_be_refused =
      (!configuration_.devices.empty() && !names_only_host(configuration_)) ||
      configuration_.memory == MemoryMode::svm || configuration_.split == Split::weighted;
  if (may_be_refused && !machinery_is_lost()) fleet();

  if (configuration_.stats.empty()) return;
  stats_writer_.emplace([this] {
    try {
      write_whole_file(configuration_.stats, stats(), 0666);
    } catch (const std::exception& error) {
      configuration_.log(LogLevel::warn, "{}", error.what());
    }
  });
}

Engine::~Engine() {
  stats_writer_.reset();
  // In a forked child it has no threads to join and no driver to call.
  if (!machinery_is_lost()) delete fleet_.load();
}

void Engine::finish() {
  // A child's copy of an engine must not overwrite its parent's file.
  const bool writes = stats_writer_ && stats_writer_->in_own_process();
  stats_writer_.reset();
  if (writes) write_whole_file(configuration_.stats, stats(), 0666);
}

Fleet& Engine::fleet() {
  if (Fleet* started = fleet_.load()) return *started;
  note_machinery_started();
  const std::lock_guard lock(starting_);
  if (fleet_.load() == nullptr) fleet_ = new Fleet(configuration_, host_totals_);
  return *fleet_.load();
}

void Engine::multiply(const Product& product, const MatrixUse& matrices) {
  RoutineTotals& totals = routines_[product.type()];
  ++totals.calls;
  if (product.c.rows() == 0 || product.c.columns() == 0) return;
  if (product.alpha == 0 || product.a.columns() == 0) {
    matrices.arrange(matrices.as_seen(product, nullptr));
    scale(product.beta, product.c);
  } else if (stays_on_host(product)) {
    matrices.arrange(matrices.as_seen(product, nullptr));
    run_on_host(product);
  } else if (run(product, matrices)) {
    ++totals.offloaded;
  }
}

bool Engine::stays_on_host(const Product& product) {
  const double flops = product.box().flops();
  if (flops < configuration_.min_flops.value_or(never_worth_offloading) || machinery_is_lost())
    return true;
  if (configuration_.min_flops == 0) return false;
  if (names_only_host(configuration_) || fleet().host_only()) return true;
  return !configuration_.min_flops && flops < fleet().break_even(product.type(), reporter_);
}

void Engine::run_on_host(const Product& product) {
  const double start = now();
  host::gemm(product);
  const double seconds = now() - start;
  host_totals_.record(
      {.seconds = seconds, .busy_seconds = seconds, .flops = product.box().flops()});
}

// Also settles how the plan needs `product` to be seen.
Plan Engine::make_plan(Product& product, std::span<const Worker> workers,
                       const MatrixUse& matrices) const {
  const bool fixed = configuration_.split != Split::planned;
  const Product shared =
      matrices.as_seen(product, workers.size() == 1 ? workers.front().device : nullptr);
  Plan best = (fixed ? plan_by_weight : plan_by_speed)(shared, workers, configuration_.tile);
  Product seen = shared;
  for (const Worker& worker : workers) {
    if (fixed || workers.size() == 1 || !matrices.favours(*worker.device)) continue;
    const Product own = matrices.as_seen(product, worker.device);
    Plan alone = plan_by_speed(own, {&worker, 1}, configuration_.tile);
    if (alone.seconds > best.seconds) continue;
    best = std::move(alone);
    seen = own;
  }
  product = seen;
  return best;
}

// Returns whether an OpenCL device did part of it.
bool Engine::run(Product product, const MatrixUse& matrices) {
  Fleet& devices = fleet();
  std::vector<Worker> workers = devices.workers(product.type(), reporter_);
  std::vector<Box> undone{product.box()};
  const double all_flops = product.box().flops();
  bool offloaded = false;

  // Every round after the first is what failed devices have left, so it has fewer or smaller ones.
  for (bool first = true; !undone.empty() && !workers.empty(); first = false) {
    if (!first) product = matrices.as_seen(product, nullptr);
    const Plan plan = first ? make_plan(product, workers, matrices)
                            : plan_boxes(product, undone, workers, configuration_.tile);
    matrices.arrange(product);
    if (plan.splits_k) {
      scale(product.beta, product.c);
      product = product.as_partial();
    }
    Gemm operation(product, devices.members().size());
    Job job(product, operation);
    double flops_left = 0;
    for (const Share& share : plan.shares) {
      operation.add(share);
      flops_left += share.box.flops();
      configuration_.log(
          LogLevel::debug, "device {}: {}x{}x{} with {} in tiles of {}x{}x{}; predicted {:.3g} s",
          devices.found()[devices.members()[share.device].found].id, share.box.rows.count,
          share.box.columns.count, share.box.depth.count, name_of(share.family), share.tile_rows,
          share.tile_columns, share.tile_depth, plan.seconds);
    }
    job.takers = plan.takers;
    devices.coordinator().run(
        job, [&](double done) { report("multiplying", 1 - (flops_left - done) / all_flops); });
    offloaded |= job.offloaded;
    undone = std::move(job.undone);
    if (!undone.empty()) workers = devices.workers(product.type(), reporter_);
  }

  if (!undone.empty()) matrices.arrange(matrices.as_seen(product, nullptr));
  for (const Box& box : undone) run_on_host(product.part(box));
  return offloaded;
}

std::unique_ptr<OwnedMatrix> Engine::allocate(Type type, Index rows, Index columns,
                                              bool row_major) {
  const Index bytes = OwnedMatrix::bytes_for(type, rows, columns);
  const bool may_share = bytes > 0 && configuration_.memory != MemoryMode::copy &&
                         !machinery_is_lost() && !names_only_host(configuration_) &&
                         !fleet().host_only();
  for (const Worker& worker :
       may_share ? fleet().workers(type, reporter_) : std::vector<Worker>()) {
    const Fleet::Member& member = fleet().members()[worker.index];
    Device& device = *member.device;
    // A card's own memory is needed for tiles, unless the caller has asked for SVM.
    if (!device.info().shares_host_memory && configuration_.memory != MemoryMode::svm) continue;
    if (std::unique_ptr<SharedBuffer> buffer = device.allocate_shared(bytes)) {
      return std::make_unique<OwnedMatrix>(
          type, rows, columns, row_major,
          OwnedMatrix::Home{std::move(buffer), &device, member.totals});
    }
  }
  return std::make_unique<OwnedMatrix>(type, rows, columns, row_major, OwnedMatrix::Home{});
}

void Engine::set_progress(Progress progress) {
  if (machinery_is_lost()) return;  // Nothing reports there, and the lock may be held for good.
  const std::lock_guard lock(progress_mutex_);
  progress_ = std::move(progress);
}

void Engine::report(const std::string& stage, double fraction) {
  const std::lock_guard lock(progress_mutex_);
  if (progress_) progress_(stage, fraction);
}

std::string Engine::describe() {
  if (!machinery_is_lost())
    return devices_json(fleet().discovery(), fleet().found(), fleet().selection());
  const opencl::Discovery nothing{{}, {}, "this process was forked after OpenCL had started"};
  return devices_json(nothing, {host::describe()}, {{0}, {""}});
}

std::string Engine::stats() const {
  return stats_json(routines_, host_totals_, fleet_.load(), configuration_);
}

}  // namespace tessera
