// What LAPACK's routines have beyond the BLAS's: `info` and the pivots, in the caller's integers.
#pragma once

#include <cstdint>

#include "rules.hpp"

namespace tessera::blas {

void set_info(const Call& call, bool wide, std::int64_t value);

// A matrix that is singular or not positive definite is a success here, with a positive `info`.
tessera_status run_lapack(tessera_engine* engine, Call call, bool wide);

}  // namespace tessera::blas
