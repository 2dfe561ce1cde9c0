// `tessera-mpi bench`: the rate of a routine on all ranks, and what it costs each of them.
#pragma once

#include <string>

#include "bench/options.hpp"
#include "cluster/share.hpp"
#include "settings.hpp"

namespace tessera::cli::cluster {

// Collective. `typed` is a comma list of gemm and cholesky.
void bench_on_grid(const MpiJob& job, const std::string& typed, const MeasureOptions& options,
                   const LayoutOptions& layout, const SettingValues& flags);

}  // namespace tessera::cli::cluster
