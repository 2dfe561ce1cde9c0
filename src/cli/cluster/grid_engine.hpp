// This rank's engine and its place in the grid: libtessera_mpi, called on shares.
#pragma once

#include <tessera/tessera_mpi.h>
#include <tessera/tessera.hpp>

#include <complex>

#include "bench/call.hpp"
#include "cluster/share.hpp"
#include "settings.hpp"

namespace tessera::cli::cluster {

// Both are collective.
Engine start_engine(const MpiJob& job, const Settings& settings);
Precision agreed_precision(const MpiJob& job, const SettingValues& flags);

// All but counts() is collective, and throws JobFailure.
class GridEngine {
 public:
  GridEngine(const Engine& engine, const Distribution& distribution);
  GridEngine(const GridEngine&) = delete;
  GridEngine& operator=(const GridEngine&) = delete;
  ~GridEngine();

  // C = alpha A B + beta C
  void multiply(std::complex<double> alpha, const Share& a, const Share& b,
                std::complex<double> beta, Share& c) const;

  // A = L L', in the lower triangle.
  void factor(Share& a) const;

  [[nodiscard]] tessera_mpi_grid_info counts() const;

 private:
  const Engine& engine_;
  tessera_mpi_grid* grid_ = nullptr;
};

}  // namespace tessera::cli::cluster
