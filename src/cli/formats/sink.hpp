// Where a writer puts its bytes: a buffer in front of a file, standard output or a string.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "dense.hpp"

namespace tessera::cli::formats {

class Sink {
 public:
  // Takes all the bytes that it is given, or throws.
  using Drain = std::function<void(std::string_view)>;

  explicit Sink(Drain drain) : drain_(std::move(drain)) {}

  void write(std::string_view bytes);

  // Must end the writing: the destructor could not report a failure.
  void flush();

 private:
  Drain drain_;
  std::string buffer_;
};

// Throws std::system_error, naming the file.
void write_all(int file, std::string_view bytes, std::string_view name);

// Spells the real numbers of a matrix in f32, f64, c64 or c128, each in the fewest digits that read
// back as the same number of that type.
class Digits {
 public:
  explicit Digits(const Dense& matrix);

  // `part` is 1 for an imaginary part. The text lasts until the next call.
  std::string_view operator()(std::int64_t row, std::int64_t column, int part = 0);

 private:
  const Dense& matrix_;
  std::array<char, 32> text_{};
};

}  // namespace tessera::cli::formats
