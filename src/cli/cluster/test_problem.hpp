// The random matrices of `tessera-mpi bench`, and the O(n^2) check of what is computed from them.
#pragma once

#include <complex>
#include <vector>

#include "bench/check.hpp"
#include "cluster/grid_engine.hpp"

namespace tessera::cli::cluster {

// A GEMM or a Cholesky factorisation, whose matrices are the same on any grid. All members but
// share_bytes() are collective.
class TestProblem {
 public:
  TestProblem(const MpiJob& job, const Distribution& distribution, const BenchCall& call);

  // Overwrites the result with NaN or with the input, so that an earlier one cannot pass the check.
  void reset();
  void run(const GridEngine& grid);
  // The same on every rank.
  [[nodiscard]] CheckResult inspect() const;

  [[nodiscard]] double share_bytes() const;

 private:
  BenchCall call_;
  std::vector<Share> shares_;  // A, B and C, or just A
  std::vector<std::complex<double>> signs_;
  std::vector<std::complex<double>> expected_;  // of the result times the signs
};

}  // namespace tessera::cli::cluster
