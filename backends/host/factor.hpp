// Cholesky and LU on the calling thread, by recursion over the system BLAS.
//
// The system's LAPACK is not used: a BLAS may come without one, and tuned ones let a NaN pass as a
// pivot or overflow on a tiny one.
#pragma once

#include <span>

#include "backends/host/routines.hpp"
#include "core/step.hpp"
#include "sys/thread_pool.hpp"

namespace tessera::host {

// Each returns the first column of the view, from 1, whose pivot it cannot use; or else 0.

// The lower triangle of the view becomes L.
Index cholesky(const Matrix& a, const Runner& run = run_here);
// Writes min(rows, columns) pivots, which count from the view's first row.
Index lu(const Matrix& a, Pivot* pivots, const Runner& run = run_here);

// A runner for the two above, in calls so small that a BLAS keeps them on the calling thread.
// Beside a device on the same cores its other threads would wait their turn, and spin afterwards.
void run_on_one_core(const Product& product);

// Rows `first + i` and `pivots[i]` of the view change places, in turn.
void swap_rows(const Matrix& a, Index first, std::span<const Pivot> pivots, bool backwards,
               ThreadPool& pool);

}  // namespace tessera::host
