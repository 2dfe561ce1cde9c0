// Reports a wrong argument of a routine that the program's libraries lack, to their error handler.
#pragma once

#include "rules.hpp"
#include "symbols.hpp"

namespace tessera::blas {

// The handler may return, exit, throw or jump away.
void report_wrong(const Symbol& symbol, const Call& call, Argument wrong, const void* caller);

}  // namespace tessera::blas
