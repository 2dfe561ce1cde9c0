// One dimension of a block-cyclic matrix, and sets of its indices.
#pragma once

#include <vector>

#include "common/types.hpp"

namespace tessera::mpi {

struct Run {
  Index start = 0;
  Index length = 0;
  [[nodiscard]] Index end() const { return start + length; }
};

// Indices in ascending order. Whoever holds a set stores its elements one after the other, and an
// index's place in that order is its position.
class IndexSet {
 public:
  IndexSet() = default;
  explicit IndexSet(Run run) { append(run); }

  // The run must lie after all others.
  void append(Run run);
  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }

  // The positions in this set of the indices that are also in `other`.
  [[nodiscard]] IndexSet positions_of(const IndexSet& other) const;
  // The indices at a run of positions.
  [[nodiscard]] IndexSet at(Run positions) const;

 private:
  std::vector<Run> runs_;
  Index count_ = 0;
};

// Share number `share` of `shares` nearly equal ones.
Run even_share(Index count, Index share, Index shares);

struct Axis {
  // As a `source`: every place has all indices, which only the PBLAS allow.
  static constexpr int everywhere = -1;

  Index first_block;
  Index block;
  int source;
  int places;

  [[nodiscard]] bool replicated() const { return source == everywhere; }
  // The same distribution, with `offset` as its index 0.
  [[nodiscard]] Axis from(Index offset) const;
  [[nodiscard]] int owner(Index index) const;
  // How many of the indices below `end` are at `place`.
  [[nodiscard]] Index count(Index end, int place) const;
  [[nodiscard]] Index largest_count(Index end) const;
  [[nodiscard]] Index global(Index local, int place) const;
  [[nodiscard]] IndexSet indices(Index end, int place) const;

  bool operator==(const Axis&) const = default;
};

}  // namespace tessera::mpi
