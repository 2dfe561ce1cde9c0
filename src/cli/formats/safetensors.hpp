// The safetensors format: named tensors behind a JSON header.
#pragma once

#include <string>

#include "dense.hpp"
#include "sink.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

// An empty name stands for the file's only tensor. The matrix points into the source.
Dense read_safetensors(const Source& source, const std::string& name, const MemoryBudget& budget);

// Whether the bytes open as the format's do.
bool looks_like_safetensors(std::string_view bytes);

// Throws InputError if write_safetensors would refuse the name or the old file.
void check_safetensors_target(const std::string& name, const Source* old,
                              const MemoryBudget& budget);

// Writes a row-major matrix and, where there is an `old` file, its other tensors and its metadata.
void write_safetensors(const Dense& matrix, const std::string& name, const Source* old,
                       const MemoryBudget& budget, Sink& sink);

}  // namespace tessera::cli::formats
