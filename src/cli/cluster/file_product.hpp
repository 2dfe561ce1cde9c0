// `tessera-mpi gemm`: a product of matrix files, in steps along k between which it can be saved.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cluster/share.hpp"
#include "commands/gemm.hpp"
#include "settings.hpp"

namespace tessera::cli::cluster {

struct StepOptions {
  std::int64_t depth = 0;  // --step; 0 leaves it to the command
  std::string checkpoint;
  std::optional<double> interval;  // in seconds
  std::optional<double> time_limit;
};

// Collective.
void multiply_files(const MpiJob& job, const GemmOptions& options, const LayoutOptions& layout,
                    const StepOptions& steps, const SettingValues& flags);

}  // namespace tessera::cli::cluster
