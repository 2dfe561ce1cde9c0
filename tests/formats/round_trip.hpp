// Writing a matrix to memory and reading it back, for the unit tests and the fuzzer.
#pragma once

#include <cmath>
#include <memory>
#include <string>
#include <utility>

#include "formats/gzip.hpp"
#include "formats/matrix_file.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"

namespace tessera::cli::formats {

inline MemoryBudget small_budget() { return MemoryBudget(64 << 20); }

inline Source source_of(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return {"m", *owner, owner};
}

inline Dense parse(std::string bytes, Format format, const std::string& member = "",
                   const LabelOptions& options = {}) {
  return parse_matrix(source_of(std::move(bytes)), format, member, options, small_budget()).matrix;
}

inline std::string written(const Dense& matrix, Format format) {
  std::string bytes;
  Sink sink([&](std::string_view piece) { bytes += piece; });
  write_matrix(matrix, format, "t", nullptr, small_budget(), sink);
  sink.flush();
  return bytes;
}

inline std::string gzipped(std::string_view bytes) {
  std::string packed;
  gzip([&](const Sink::Drain& drain) { drain(bytes); },
       [&](std::string_view piece) { packed += piece; });
  return packed;
}

// Whether a row-major matrix of T returns with the same bits. Text keeps no payload of a NaN.
template <class T>
bool survives(const Dense& matrix, Format format) {
  const Dense back = convert(parse(written(matrix, format), format), matrix.element,
                             Order::row_major, small_budget(), "m")
                         .matrix();
  if (back.shape.rows != matrix.shape.rows || back.shape.columns != matrix.shape.columns) {
    return false;
  }
  for (std::size_t i = 0; i < matrix.bytes().size() / sizeof(T); ++i) {
    const T before = matrix.values<T>()[i];
    const T after = back.values<T>()[i];
    const bool same = before == after && std::signbit(before) == std::signbit(after);
    if (!same && !(std::isnan(before) && std::isnan(after))) return false;
  }
  return true;
}

}  // namespace tessera::cli::formats
