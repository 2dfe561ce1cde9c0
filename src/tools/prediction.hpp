// Takes a call the way that the engine would, on matrices without elements.
#pragma once

#include <tessera/tessera.h>

#include <vector>

#include "core/settings.hpp"
#include "telemetry/routing.hpp"
#include "tools/explain_rehearsal.hpp"

namespace tessera {

// Column-major, with alpha = 1 and beta = 0. The result is m by n. In a solve, n counts the
// right-hand sides. A flag that the routine does not have is 0.
struct Request {
  Routine routine = Routine::gemm;
  Type type = Type::f32;
  Index m = 1;
  Index n = 1;
  Index k = 1;
  Index count = 1;
  tessera_side side = 0;
  tessera_uplo uplo = 0;
  tessera_transpose trans_a = 0;
  tessera_transpose trans_b = 0;
  tessera_diagonal diagonal = 0;
  bool resident = false;  // the matrices have been prefetched
};

struct Prediction {
  double seconds = 0;
  std::vector<Tally> tallies = {};  // as a Rehearsal has them
  // Of the first product that was planned.
  std::vector<Share> shares = {};
  bool splits_k = false;
  // Of the matrix that is cut into tiles that stay; else 0.
  Index tile_rows = 0;
  Index tile_columns = 0;
  bool too_small = false;  // for the devices, so that some of it stays on the host
};

Prediction prediction(const Request& request, const MachineModel& model,
                      const Configuration& configuration);

}  // namespace tessera
