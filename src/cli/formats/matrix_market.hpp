// The Matrix Market format (.mtx): arrays and coordinate lists of every field and symmetry.
#pragma once

#include "dense.hpp"
#include "sink.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

// The whole matrix, column-major, in f64 or c128.
Dense read_matrix_market(const Source& source, const MemoryBudget& budget);

// As a general array.
void write_matrix_market(const Dense& matrix, Sink& sink);

}  // namespace tessera::cli::formats
