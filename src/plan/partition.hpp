// Cuts a product into one box for each device.
#pragma once

#include <span>
#include <vector>

#include "core/product.hpp"

namespace tessera {

// A device's time for h rows and w columns of C, with all of k: `fixed` plus the three lanes'
// longest, or plus their sum where they do not overlap.
struct Pace {
  double fixed = 0;
  double kernel_per_element = 0;
  double download_per_element = 0;
  double upload_per_row = 0;
  double upload_per_column = 0;
  bool overlaps = true;

  [[nodiscard]] double seconds(double rows, double columns) const;
  // The inverse: the most rows of that width within that time.
  [[nodiscard]] double rows_within(double columns, double seconds) const;
  [[nodiscard]] Pace scaled(double factor) const;
  [[nodiscard]] Pace transposed() const;
};

// Every weight above zero gets a piece while there are elements to give.
std::vector<Range> cut_in_proportion(Range whole, std::span<const double> weights);

// All three return a box for each device, in order. It is empty for one that had better stay idle.

// Rectangles of C that all end at the same, earliest time.
std::vector<Box> partition_by_pace(const Box& whole, std::span<const Pace> paces);

// Rectangles of C with areas in proportion, as square as halving makes them.
std::vector<Box> partition_by_weight(const Box& whole, std::span<const double> weights);

// All of C for every device, and parts of k in proportion.
std::vector<Box> partition_depth(const Box& whole, std::span<const double> weights);

}  // namespace tessera
