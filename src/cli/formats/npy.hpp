// NumPy's .npy format, versions 1 to 3.
#pragma once

#include "dense.hpp"
#include "sink.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

// The matrix points into the source.
Dense read_npy(const Source& source);

// What stands before the elements. It does not read them.
std::string npy_header(const Dense& matrix);

void write_npy(const Dense& matrix, Sink& sink);

}  // namespace tessera::cli::formats
