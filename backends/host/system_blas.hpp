// The system's BLAS, loaded on first use.
#pragma once

#include <string>

#include "core/task.hpp"

namespace tessera::host {

// Runs a product on the calling thread, with any 64-bit sizes. No dimension may be 0.
void gemm(const Product& product);

// Such as "OpenBLAS 0.3.21 (Zen)". Both throw if no BLAS can be loaded.
const std::string& blas_name();

}  // namespace tessera::host
