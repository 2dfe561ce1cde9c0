// Predicts how long a share takes as it flows through a device's three lanes.
#pragma once

#include "core/operation.hpp"

namespace tessera {

// The seconds that one whole tile takes in each lane.
struct Pipeline {
  double upload_a = 0;
  double upload_b = 0;
  double kernel = 0;
  double download = 0;
  // False where copies and kernels take turns on the same cores.
  bool overlaps = true;

  // Takes a bounded time, however many tiles there are.
  [[nodiscard]] double seconds(const Share& share) const;
  // A time that no blocks and no order can beat with these tiles.
  [[nodiscard]] double busiest_lane(const Share& share) const;
};

}  // namespace tessera
