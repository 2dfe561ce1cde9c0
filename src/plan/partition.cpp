#include "plan/partition.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tessera {
namespace {

double total_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// The largest value in [0, high] that `holds`, which must hold for all smaller ones.
template <class Holds>
double largest(double high, int rounds, Holds holds) {
  if (holds(high)) return high;
  double low = 0;
  for (int round = 0; round < rounds; ++round) {
    const double middle = (low + high) / 2;
    (holds(middle) ? low : high) = middle;
  }
  return low;
}

// A partition into vertical strips, each shared by devices that are neighbours in `order`.
class Strips {
 public:
  Strips(const Box& whole, std::vector<Pace> paces)
      : whole_(whole),
        paces_(std::move(paces)),
        height_(static_cast<double>(whole.rows.count)),
        width_(static_cast<double>(whole.columns.count)) {}

  // Whether C can be done by the deadline. If so, `boxes` then gives the way.
  bool fit(double deadline);
  [[nodiscard]] std::vector<Box> boxes() const;

 private:
  struct Strip {
    std::size_t first = 0;  // in `order_`
    double width = 0;
    double total_width = 0;  // with the strips before it
  };

  [[nodiscard]] double height_of(std::size_t position, double width) const {
    return std::min(height_, paces_[order_[position]].rows_within(width, deadline_));
  }
  [[nodiscard]] double widest(std::size_t first, std::size_t end) const;

  Box whole_;
  std::vector<Pace> paces_;
  double height_;
  double width_;
  double deadline_ = 0;
  std::vector<std::size_t> order_;
  std::vector<Strip> ending_at_;  // the last strip of the best plan for the first i devices
};

double Strips::widest(std::size_t first, std::size_t end) const {
  return largest(width_, 14, [&](double width) {
    double height = 0;
    for (std::size_t position = first; position < end; ++position)
      height += height_of(position, width);
    return height >= height_;
  });
}

bool Strips::fit(double deadline) {
  deadline_ = deadline;
  // Devices that can do squares of a similar size share a strip best.
  std::vector<double> sides;
  sides.reserve(paces_.size());
  for (const Pace& pace : paces_) {
    sides.push_back(largest(std::max(height_, width_), 14, [&](double side) {
      return pace.rows_within(side, deadline) >= std::min(side, height_);
    }));
  }
  order_.resize(paces_.size());
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater(),
                           [&](std::size_t device) { return sides[device]; });

  ending_at_.assign(paces_.size() + 1, {});
  for (std::size_t end = 1; end <= paces_.size(); ++end) {
    ending_at_[end] = {end - 1, 0, ending_at_[end - 1].total_width};
    for (std::size_t first = 0; first < end; ++first) {
      const double width = widest(first, end);
      const double total = ending_at_[first].total_width + width;
      // Where links do not matter, all groupings are equal; then large groups move the least.
      if (total > 1.001 * ending_at_[end].total_width) ending_at_[end] = {first, width, total};
    }
  }
  return ending_at_.back().total_width >= width_;
}

std::vector<Box> Strips::boxes() const {
  std::vector<std::size_t> ends;
  std::vector<double> widths;
  for (std::size_t end = paces_.size(); end > 0; end = ending_at_[end].first) {
    ends.insert(ends.begin(), end);
    widths.insert(widths.begin(), ending_at_[end].width);
  }
  const std::vector<Range> columns = cut_in_proportion(whole_.columns, widths);
  std::vector<Box> result(paces_.size());
  for (std::size_t strip = 0; strip < ends.size(); ++strip) {
    if (columns[strip].count == 0) continue;
    const std::size_t first = ending_at_[ends[strip]].first;
    std::vector<double> heights;
    for (std::size_t position = first; position < ends[strip]; ++position) {
      heights.push_back(height_of(position, widths[strip]));
    }
    const std::vector<Range> rows = cut_in_proportion(whole_.rows, heights);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      result[order_[first + i]] = {rows[i], columns[strip], whole_.depth};
    }
  }
  return result;
}

// The earliest deadline that strips can meet, and the boxes that meet it.
std::pair<double, std::vector<Box>> best_strips(const Box& whole, const std::vector<Pace>& paces) {
  double alone = INFINITY;
  for (const Pace& pace : paces) {
    alone = std::min(alone, pace.seconds(static_cast<double>(whole.rows.count),
                                         static_cast<double>(whole.columns.count)));
  }
  Strips strips(whole, paces);
  const double latest = 1.01 * alone;
  const double deadline =
      latest - largest(latest, 12, [&](double gain) { return strips.fit(latest - gain); });
  strips.fit(deadline);
  return {deadline, strips.boxes()};
}

Box transposed(const Box& box) { return {box.columns, box.rows, box.depth}; }

void halve(const Box& box, std::span<const double> weights, std::span<Box> boxes) {
  if (weights.size() == 1 || box.empty()) {
    boxes.front() = box;
    return;
  }
  const std::size_t middle = weights.size() / 2;
  const std::array halves{total_of(weights.first(middle)), total_of(weights.subspan(middle))};
  Range Box::* side = box.rows.count > box.columns.count ? &Box::rows : &Box::columns;
  const std::vector<Range> pieces = cut_in_proportion(box.*side, halves);
  Box part = box;
  part.*side = pieces[0];
  halve(part, weights.first(middle), boxes.first(middle));
  part.*side = pieces[1];
  halve(part, weights.subspan(middle), boxes.subspan(middle));
}

}  // namespace

std::vector<Range> cut_in_proportion(Range whole, std::span<const double> weights) {
  const double total = total_of(weights);
  Index waiting = std::ranges::count_if(weights, [](double weight) { return weight > 0; });
  // Cuts on whole vectors, where that disturbs the proportions by under a percent.
  const Index multiple = whole.count >= 512 * waiting ? 8 : 1;
  std::vector<Range> pieces;
  double so_far = 0;
  Index start = 0;
  for (const double weight : weights) {
    Index end = start;
    if (weight > 0) {
      so_far += weight;
      --waiting;
      const double exact = so_far / total * static_cast<double>(whole.count);
      end = std::llround(exact / static_cast<double>(multiple)) * multiple;
      end = std::max(std::min(end, whole.count - waiting), start + 1);
      end = waiting == 0 ? whole.count : std::min(end, whole.count);
    }
    pieces.push_back({whole.first + start, end - start});
    start = end;
  }
  return pieces;
}

double Pace::seconds(double rows, double columns) const {
  const double upload = rows * upload_per_row + columns * upload_per_column;
  const double kernels = rows * columns * kernel_per_element;
  const double download = rows * columns * download_per_element;
  return fixed + (overlaps ? std::max({upload, kernels, download}) : upload + kernels + download);
}

double Pace::rows_within(double columns, double seconds) const {
  const double time = seconds - fixed;
  const double after_columns = time - columns * upload_per_column;
  if (after_columns <= 0) return 0;
  if (!overlaps) {
    return after_columns / (upload_per_row + columns * (kernel_per_element + download_per_element));
  }
  const double by_elements = time / (columns * std::max(kernel_per_element, download_per_element));
  return upload_per_row > 0 ? std::min(by_elements, after_columns / upload_per_row) : by_elements;
}

Pace Pace::scaled(double factor) const {
  return {fixed * factor,          kernel_per_element * factor, download_per_element * factor,
          upload_per_row * factor, upload_per_column * factor,  overlaps};
}

Pace Pace::transposed() const {
  Pace pace = *this;
  std::swap(pace.upload_per_row, pace.upload_per_column);
  return pace;
}

std::vector<Box> partition_by_pace(const Box& whole, std::span<const Pace> paces) {
  std::vector<Pace> turned(paces.begin(), paces.end());
  auto [upright_seconds, upright] = best_strips(whole, turned);
  for (Pace& pace : turned) pace = pace.transposed();
  auto [lying_seconds, lying] = best_strips(transposed(whole), turned);
  if (upright_seconds <= lying_seconds) return std::move(upright);
  for (Box& box : lying) box = transposed(box);
  return std::move(lying);
}

std::vector<Box> partition_by_weight(const Box& whole, std::span<const double> weights) {
  std::vector<Box> boxes(weights.size());
  halve(whole, weights, boxes);
  return boxes;
}

std::vector<Box> partition_depth(const Box& whole, std::span<const double> weights) {
  std::vector<Box> boxes;
  for (const Range depth : cut_in_proportion(whole.depth, weights))
    boxes.push_back({whole.rows, whole.columns, depth});
  return boxes;
}

}  // namespace tessera
