#include "engine/execution.hpp"

#include <algorithm>
#include <utility>

#include "backends/host/routines.hpp"
#include "backends/shared/commit.hpp"
#include "core/clock.hpp"
#include "core/shortage.hpp"
#include "ops/gemm.hpp"
#include "ops/triangular.hpp"
#include "plan/repeat.hpp"
#include "plan/rules.hpp"
#include "plan/strips.hpp"

namespace tessera {

namespace {

bool is_host(const Worker& worker) { return worker.device->info().is_host(); }

}  // namespace

void note_shortage(const Configuration& configuration, DeviceTotals& host_totals) {
  configuration.log(host_totals.failures++ == 0 ? LogLevel::warn : LogLevel::info,
                    "there is no memory or no thread to feed the devices with, so the host's "
                    "cores finish the call");
}

void Execution::run(Product product) {
  cancellation_.check();
  Written written;
  FloatWatch watch(product);
  bool done = false;
  try {
    if (device_set_ != nullptr &&
        runs_short([&] { done = run_on_devices(product, written, watch); }))
      note_shortage(configuration_, host_totals_);
  } catch (const Failure& failure) {
    if (!begun_ || failure.fault() == Fault::cancelled) throw;
    configuration_.log(LogLevel::warn, "{}; the host's cores finish the call", failure.what());
  }
  begun_ = true;
  if (!done) run_on_host(product, written, watch);
  watch.raise_flags();
}

// Returns whether it is a product that devices take only as several, and has been done so.
bool Execution::run_in_parts(const Product& product, std::span<const Worker> workers) {
  const std::optional<Index> tile = configuration_.tile;
  // Only general products can be checked, so the diagonal blocks stay on the host.
  if (configuration_.verify && product.formula != Formula::general) {
    if (tile) check_tasks(product.box(), *tile);
    host::run_halves(product, [this](const Product& part) { run(part); });
    return true;
  }
  if (!product.is_batch() || batches_well(product, workers, tile)) return false;
  if (tile) check_tasks(product.item(0).box(), *tile, product.c.items.count);
  for (Index item = 0; item < product.c.items.count; ++item) {
    Product single = product.item(item);
    single.a.items = single.b.items = single.c.items = {};
    run(single);
  }
  return true;
}

// Returns whether it is done. If not, `product` and `written` say what is left.
bool Execution::run_on_devices(Product& product, Written& written, FloatWatch& watch) {
  const auto available = [&] {
    std::vector<Worker> workers = device_set_->workers(product.type(), progress_);
    watch.keep_suitable(workers);
    return workers;
  };
  std::vector<Worker> workers = available();
  const bool unchecked = configuration_.verify && product.formula != Formula::general &&
                         product.c.columns() <= configuration_.tile.value_or(largest_triangle);
  if (workers.empty() || unchecked) return false;
  if (run_in_parts(product, workers)) return true;

  const Plan plan = device_set_->plans().plan(
      product, workers, [&] { return rules::first_plan(product, workers, configuration_); });
  begun_ = true;
  if (plan.splits_k) {
    watch.note_old_elements(product);
    as_caller([&] { commit_without_sum(product); });
    product = product.as_partial();
  }
  std::optional<std::vector<Box>> undone = run_plan(product, plan, written, watch);

  // Each further round is what failed devices have left. The chains of a batch or a triangular
  // product cannot be cut freely, and other tiles would give other bits, so those keep their tiles.
  const bool keeps_tiles =
      configuration_.reproducible || product.is_batch() || product.formula != Formula::general;
  // Devices that come and go, or tiles that fit none, must not keep a call from ending.
  for (std::size_t round = 0;
       undone && !undone->empty() && round < 8 + device_set_->members().size(); ++round) {
    workers = available();
    // The host does a triangular product in one step, and cannot take up its tiles.
    if (product.formula != Formula::general) std::erase_if(workers, is_host);
    if (workers.empty()) break;
    undone = run_plan(
        product,
        keeps_tiles ? plan_resumption(product, plan, *undone, workers, configuration_.reproducible)
                    : plan_boxes(product, *undone, workers, configuration_.tile),
        written, watch);
  }
  if (!undone) note_shortage(configuration_, host_totals_);
  return undone && undone->empty();
}

// Returns what failed devices have left, or nothing if the job has been abandoned.
std::optional<std::vector<Box>> Execution::run_plan(const Product& product, const Plan& plan,
                                                    Written& written, FloatWatch& watch) {
  const std::size_t devices = device_set_->members().size();
  const std::unique_ptr<Operation> operation =
      product.formula == Formula::general
          ? std::unique_ptr<Operation>(std::make_unique<Gemm>(product, devices))
          : std::make_unique<Triangular>(product, devices);
  double flops = 0;
  for (const Share& share : plan.shares) {
    operation->add(share);
    flops += product.work(share.box).flops();
    configuration_.log(
        LogLevel::debug, "device {}: {}x{}x{} with {} in tiles of {}x{}x{}; predicted {:.3g} s",
        device_set_->found()[device_set_->members()[share.device].found].id, share.box.rows.count,
        share.box.columns.count, share.box.depth.count, name_of(share.family), share.tile_rows,
        share.tile_columns, share.tile_depth, plan.seconds);
  }
  // About half of a triangle's box is never computed.
  if (needs_strips(product) && !product.is_batch()) flops = product.work().flops() / 2;
  Job job(product, *operation);
  job.takers = plan.takers;
  job.blas = device_set_->host_blas();
  job.written = &written;
  watch.before(job);
  job.verifies = configuration_.verify;
  job.commits_whole_tiles = configuration_.reproducible;
  cancellation_.check();
  device_set_->coordinator().run(job, [&](double done) {
    progress_("multiplying", std::min(1.0, done / flops));
    // It may have come just before the job went in.
    if (cancellation_.has_come()) device_set_->coordinator().cancel(job);
  });
  if (job.cancelled) throw cancelled();
  watch.after(job);
  offloaded_ |= job.offloaded;
  if (job.abandoned) return std::nullopt;
  return std::move(job.undone);
}

void Execution::run_on_host(const Product& product, Written& written, FloatWatch& watch) {
  if (device_set_ != nullptr)
    why_kept_ = watch.left_out_all() ? Route::floating_point : Route::failed;
  const Box whole = product.box();
  written.for_rest(product, [&](const Box& box) {
    cancellation_.check();
    const double start = now();
    const bool adds = product.formula == Formula::general && box.depth.first > 0;
    if (watch.has_met_specials() && !adds) watch.note_old_elements(product.part(box));
    if (product.formula != Formula::general) {
      const Product rows = product.part({box.rows, whole.columns, whole.depth});
      as_caller([&] { host::run_columns(rows, box.columns); });
    } else {
      Product part = product.part(box);
      if (adds) part.beta = 1;
      as_caller([&] { host::run(part); });
    }
    const double seconds = now() - start;
    host_totals_.record(
        {.seconds = seconds, .busy_seconds = seconds, .flops = product.work(box).flops()});
  });
}

}  // namespace tessera
