// The yardstick for the planner, with which it shares no code: the best static partition of C into
// one rectangle for each device, by trying every way of cutting it straight across again and again.
//
// Overlap is perfect: a device takes as long as the slowest of its uploads, its kernels at their
// peak rate, and its downloads. Nothing has a latency.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "machine.hpp"

namespace tessera::sim {

inline bool can_end_within(std::span<const Gpu> gpus, double m, double n, double k,
                           double seconds) {
  constexpr std::size_t steps = 1024;
  constexpr double element = 8;
  // widths[set][i]: the widest rectangle of i + 1 steps' height that this set of devices can do.
  std::vector<std::vector<double>> widths(std::size_t{1} << gpus.size(),
                                          std::vector<double>(steps));
  for (std::size_t device = 0; device < gpus.size(); ++device) {
    const Gpu gpu = gpus[device];
    const double moved = gpu.bandwidth == 0 ? INFINITY : seconds * gpu.bandwidth / element;
    const double area = std::min(seconds * gpu.rate / (2 * k), moved);
    for (std::size_t i = 0; i < steps; ++i) {
      const double height = m * static_cast<double>(i + 1) / steps;
      widths[std::size_t{1} << device][i] =
          std::max(0.0, std::min(area / height, moved / k - height));
    }
  }
  std::vector<double> stacked(2 * steps);
  for (std::size_t set = 1; set < widths.size(); ++set) {
    for (std::size_t part = (set - 1) & set; part > set - part; part = (part - 1) & set) {
      const std::vector<double>& one = widths[part];
      const std::vector<double>& other = widths[set - part];
      // One above the other, each step of height goes to whichever can do it wider.
      std::ranges::merge(one, other, stacked.begin(), std::greater());
      for (std::size_t i = 0; i < steps; ++i) {
        widths[set][i] = std::max({widths[set][i], one[i] + other[i], stacked[i]});
      }
    }
  }
  return widths.back().back() >= n;
}

// Errs on the fast side: it returns a time that no partition reaches.
inline double best_partition_seconds(std::span<const Gpu> gpus, Index m, Index n, Index k) {
  const auto ends_within = [&](double seconds) {
    return can_end_within(gpus, static_cast<double>(m), static_cast<double>(n),
                          static_cast<double>(k), seconds);
  };
  double rates = 0;
  for (const Gpu gpu : gpus) rates += gpu.rate;
  double low = shape(m, n, k).box().flops() / rates;
  while (!ends_within(2 * low)) low *= 2;
  double high = 2 * low;
  for (int round = 0; round < 10; ++round) {
    const double middle = (low + high) / 2;
    (ends_within(middle) ? high : low) = middle;
  }
  return low;
}

}  // namespace tessera::sim
