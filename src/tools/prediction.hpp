// Takes a call through the engine's own lowering and scheduler, on matrices without elements.
#pragma once

#include <array>
#include <vector>

#include "ops/routines.hpp"
#include "runtime/simulator.hpp"

namespace tessera {

// Column-major, with alpha = 1 and beta = 0. The result is m by n. In a solve, n counts the
// right-hand sides.
struct CallShape {
  Routine routine = Routine::gemm;
  Type type = Type::f32;
  Index m = 1;
  Index n = 1;
  Index k = 1;
  Index count = 1;
  bool on_the_left = true;
  bool lower = true;
  bool unit = false;
  bool trans_a = false;
  bool trans_b = false;
  bool resident = false;  // the matrices have been prefetched
};

// A stretch of one lane's time, and how much of it went to commands.
struct Stretch {
  double start = 0;
  double end = 0;
  double busy = 0;
};

// What one device has done, counted as the statistics count it.
struct Tally {
  std::array<Index, family_count> tasks{};
  std::array<double, lane_count> seconds{};
  std::array<Index, lane_count> bytes{};
  std::array<std::vector<Stretch>, lane_count> commands;
  double busy_seconds = 0;
  double flops = 0;
};

struct Prediction {
  double seconds = 0;
  std::vector<Tally> tallies = {};  // one for each member, and then the host's if that is none
  // Of the first product that was planned.
  std::vector<Share> shares = {};
  bool splits_k = false;
  // Of the first result that was cut into tiles; else 0.
  Index tile_rows = 0;
  Index tile_columns = 0;
  bool too_small = false;  // for the devices, so that some of it stays on the host
};

Prediction predict(const CallShape& call, MachineModel machine, const Configuration& configuration);

}  // namespace tessera
