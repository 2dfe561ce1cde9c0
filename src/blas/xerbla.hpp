// Reports a wrong argument to the error handler that the program or its BLAS provides.
#pragma once

#include "call.hpp"
#include "symbols.hpp"

namespace tessera::blas {

// The handler may return, exit, throw or jump away.
void report_wrong(const Symbol& symbol, const Call& call, Argument wrong, const void* caller);

}  // namespace tessera::blas
