// NumPy's .npz format: a zip archive of .npy files. SciPy keeps a sparse matrix in one.
#pragma once

#include <string>

#include "dense.hpp"
#include "sink.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

// An empty name stands for the file's only array, or its sparse matrix.
Dense read_npz(const Source& source, const std::string& name, const MemoryBudget& budget);

// Writes the matrix uncompressed and, where there is an `old` file, its other arrays.
void write_npz(const Dense& matrix, const std::string& name, const Source* old,
               const MemoryBudget& budget, Sink& sink);

}  // namespace tessera::cli::formats
