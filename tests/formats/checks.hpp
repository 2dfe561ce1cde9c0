// What the tests of the readers and writers assert with.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ostream>
#include <stdexcept>
#include <string>

#include "errors.hpp"
#include "round_trip.hpp"

namespace tessera::cli::formats {

// Such as "1 2|3 4". An imaginary part follows its real part as a number of its own.
inline std::string shown(const Dense& matrix) {
  const bool complex = info(matrix.element).field == Field::complex;
  const Dense wide = as_type(matrix, complex ? Element::c128 : Element::f64, small_budget(), "m");
  Digits digits(wide);
  std::string text;
  for (std::int64_t row = 0; row < wide.shape.rows; ++row) {
    for (std::int64_t column = 0; column < wide.shape.columns; ++column) {
      text += column > 0 ? " " : row > 0 ? "|" : "";
      text += digits(row, column);
      if (complex) text.append(" ").append(digits(row, column, 1));
    }
  }
  return text;
}

// The matrix as `shown` gives it, or the message with which the bytes were refused.
inline std::string outcome(const std::string& bytes, Format format, const std::string& member = "",
                           const LabelOptions& options = {}) {
  try {
    return shown(parse(bytes, format, member, options));
  } catch (const InputError& error) {
    return error.what();
  }
}

inline void check_says(const std::string& message, const std::string& part) {
  INFO("expected \"", part, "\" in: ", message);
  CHECK(message.find(part) != std::string::npos);
}

inline std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  for (std::size_t i = 0; i < count; ++i) all += text;
  return all;
}

class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "tessera-formats-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }

  // Returns the file's whole path.
  std::string put(const std::string& name, const std::string& bytes) {
    const std::filesystem::path file = path_ + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << bytes;
    return file;
  }

 private:
  std::string path_;
};

}  // namespace tessera::cli::formats
