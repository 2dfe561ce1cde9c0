// The mixed-precision solve: a factorisation in single precision, and iterative refinement.
#pragma once

#include "engine/execution.hpp"

namespace tessera {

struct Refinement {
  Index steps = 0;  // -1 if it had to solve in double precision
  Index info = 0;
};

// X = inv(A) B. A is general, or Hermitian for Cholesky.
Refinement solve_mixed(Execution& execution, const Matrix& a, const Matrix& b, const Matrix& x);

}  // namespace tessera
