// The engine's choices that follow from numbers alone, so that a prediction can make them too: a
// device's budget, the planner for a product, and how matrices are cut into tiles that stay.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/grid.hpp"
#include "core/settings.hpp"
#include "plan/limits.hpp"
#include "plan/repeat.hpp"
#include "plan/strips.hpp"
#include "runtime/directory.hpp"

namespace tessera::rules {

// A core does this much in the time of the quickest round trip to a device, so smaller calls need
// not even start OpenCL to find out.
inline constexpr double never_worth_offloading = 2.0 * 128 * 128 * 128;
// With fewer right-hand sides a solve takes less time than sending the matrix would.
inline constexpr Index least_sides_for_devices = 16;
// Panels narrower than this would make a device do little but launch kernels.
inline constexpr Index narrowest_panel = 16;

// Leaves room for the driver and for other programs, and for the other `ranks` that use the device.
// Devices that claim the host's memory as their own get half of it between them.
inline Index budget_of(const DeviceInfo& device, Index host_bytes, Index sharing_devices,
                       Index ranks, std::optional<Index> asked) {
  if (asked) return std::min(*asked, device.memory_bytes);
  const Index own = device.memory_bytes / 5 * 4 / ranks;
  return device.shares_host_memory ? std::min(own, host_bytes / 2 / sharing_devices) : own;
}

// How many times as fast as all others together the worker is that starves them; 0 if none does.
inline double lead_of_host(std::span<const Worker> workers) {
  double host = 0;
  double others = 0;
  for (const Worker& worker : workers) {
    (worker.starves_others ? host : others) +=
        worker.model.fastest().best_rate() / worker.model.correction;
  }
  return others > 0 ? host / others : 0;
}

// Whether the host does best to keep a call, whatever its shape.
inline bool is_best_left_alone(std::span<const Worker> workers) {
  return lead_of_host(workers) > far_faster;
}

inline Plan first_plan(const Product& product, std::span<const Worker> workers,
                       const Configuration& configuration);

// The cards alone or the host alone. Both work only if that gains clearly, although the copies then
// have half of their cores' time.
inline Plan plan_with_starving_host(const Product& product, std::span<const Worker> workers,
                                    const Configuration& configuration) {
  constexpr double least_gain = 1.25;
  std::vector<Worker> host;
  std::vector<Worker> cards;
  std::vector<Worker> both(workers.begin(), workers.end());
  for (Worker& worker : both) {
    const bool is_host = std::exchange(worker.starves_others, false);
    (is_host ? host : cards).push_back(worker);
    if (is_host) continue;
    for (Profile& profile : worker.model.profiles) {
      profile.upload_bandwidth /= 2;
      profile.download_bandwidth /= 2;
    }
  }
  Plan apart = std::ranges::min(first_plan(product, cards, configuration),
                                first_plan(product, host, configuration), {}, &Plan::seconds);
  const double lead = lead_of_host(workers);
  if (lead > far_faster || lead < 1 / far_faster) return apart;
  Plan together = first_plan(product, both, configuration);
  return together.seconds * least_gain < apart.seconds ? together : apart;
}

inline Plan first_plan(const Product& product, std::span<const Worker> workers,
                       const Configuration& configuration) {
  if (lead_of_host(workers) > 0) return plan_with_starving_host(product, workers, configuration);
  const std::optional<Index> tile = configuration.tile;
  const bool fixed = configuration.split != Split::planned;
  if (tile) check_tasks(product.box(), *tile);
  Plan plan = configuration.reproducible ? plan_repeatably(product, workers, tile)
              : needs_strips(product)
                  ? plan_strips(product, workers, tile, fixed)
                  : (fixed ? plan_by_weight : plan_by_speed)(product, workers, tile);
  check_tasks(plan);
  return plan;
}

class Blocking {
 public:
  // `kept_edge` is that of matrices that exist already.
  explicit Blocking(const Configuration& configuration, std::optional<Index> kept_edge = {})
      : tile_(configuration.tile),
        kept_edge_(kept_edge),
        reproducible_(configuration.reproducible) {}

  // Once for each chosen OpenCL device.
  void add(const DeviceInfo& device, Index budget) {
    ++device_count_;
    has_gpu_ |= !device.runs_on_host_cores();
    budget_ = std::min(budget_, budget);
    largest_allocation_ = std::min(largest_allocation_, device.max_allocation_bytes);
    deepest_ = std::min(deepest_, device.max_depth / 2);
  }

  // Large tiles are fastest, but several devices need several tiles. A budget must hold 64 of f64,
  // and an allocation the scratch of a product of c128.
  [[nodiscard]] Index edge() const {
    if (kept_edge_) return *kept_edge_;
    const Index best = (has_gpu_ || device_count_ == 0 ? 4096 : 2048) /
                       (device_count_ > 1 || reproducible_ ? 2 : 1);
    return std::min({tile_.value_or(best), deepest_,
                     rounded_down(root(static_cast<double>(budget_) / (64 * 8))),
                     rounded_down(root(static_cast<double>(largest_allocation_) / 80))});
  }

  // The diagonal tiles are the critical path, and the host's.
  [[nodiscard]] Index cholesky_edge(Index order) const {
    const Index best = has_gpu_ ? rounded_down(std::clamp<Index>(order / 12, 256, 2048))
                                : std::clamp<Index>(order / 8, 192, 768) / 96 * 96;
    return std::min(edge(), tile_.value_or(best));
  }

  // The width of LU's tiles, which are whole columns: what is best, and what the devices can hold.
  [[nodiscard]] Index best_panel_width(Index order) const {
    const Index best = has_gpu_ ? rounded_down(std::clamp<Index>(order / 24, 128, 1024))
                                : std::clamp<Index>(order / 12, 96, 480) / 96 * 96;
    return std::min({tile_.value_or(best), Index{2048}, deepest_});
  }
  // A budget must hold a few columns, a panel, and the panel's form.
  [[nodiscard]] Index widest_panel(Index rows, Type type) const {
    const Index column = std::max<Index>(1, rows) * size_of(type);
    return std::min(budget_ / 8, largest_allocation_ / 3) / column;
  }

  // The side of the blocks of tiles that reuse inputs, for a call that touches `bytes` in all.
  [[nodiscard]] Index block_side(const Grid& result, Index bytes) const {
    if (bytes <= budget_ / 3) return 1;
    const Index tile = result.tile_rows * result.tile_columns * size_of(sum_of(result.matrix.type));
    const double tiles = static_cast<double>(budget_) / static_cast<double>(size_class(tile));
    // Beside the block there must be room for a column of inputs in two forms, and a few more.
    Index side = std::min(root(0.58 * tiles), root(std::max(0.0, 0.95 * tiles - 7)) - 1);
    if (device_count_ > 1) {
      side = std::min(
          side, root(static_cast<double>(result.tiles()) / static_cast<double>(2 * device_count_)));
    }
    return std::clamp<Index>(side, 1, largest_block_side);
  }
  [[nodiscard]] Index panels_together(const Grid& columns) const {
    if (columns.matrix.bytes() <= budget_ / 2) return 1;
    Index count = budget_ / 2 / size_class(columns(0, 0).bytes());
    // The later columns take the most work, so each device needs several groups.
    if (device_count_ > 1) count = std::min(count, columns.columns() / (4 * device_count_));
    return std::clamp<Index>(count, 1, largest_block_side);
  }

 private:
  static constexpr Index largest_block_side = 24;

  static Index root(double value) { return static_cast<Index>(std::sqrt(std::min(value, 1e18))); }
  // Kernels are fastest on whole register tiles.
  static Index rounded_down(Index edge) {
    const Index step = edge >= 128 ? 64 : edge >= 8 ? 8 : 1;
    return std::max<Index>(1, edge / step * step);
  }

  std::optional<Index> tile_;
  std::optional<Index> kept_edge_;
  bool reproducible_;
  Index device_count_ = 0;
  bool has_gpu_ = false;
  Index budget_ = INT64_MAX;  // these three are the least that any device has
  Index largest_allocation_ = INT64_MAX;
  Index deepest_ = 8192;  // what a kernel can index, with room for a complex tile's doubling
};

}  // namespace tessera::rules
