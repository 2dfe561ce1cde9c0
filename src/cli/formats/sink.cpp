#include "sink.hpp"

#include <fmt/compile.h>

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include "common/descriptor.hpp"

namespace tessera::cli::formats {
namespace {

constexpr std::size_t buffer_size = std::size_t{1} << 20;
// Small enough for progress to move, and for Ctrl-C to act soon.
constexpr std::size_t largest_write = std::size_t{16} << 20;

template <class T>
std::string_view spell(const char* bytes, char* text) {
  T value{};
  std::memcpy(&value, bytes, sizeof value);
  if (std::isnan(value)) return "nan";
  return {text, fmt::format_to(text, FMT_COMPILE("{}"), value)};
}

}  // namespace

void Sink::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > buffer_size) flush();
  while (bytes.size() > buffer_size) {
    const std::string_view piece = bytes.substr(0, largest_write);
    drain_(piece);
    bytes.remove_prefix(piece.size());
  }
  buffer_ += bytes;
}

void Sink::flush() {
  if (!buffer_.empty()) drain_(buffer_);
  buffer_.clear();
}

void write_all(int file, std::string_view bytes, std::string_view name) {
  if (const int error = tessera::write_all(file, bytes))
    throw std::system_error(error, std::generic_category(), "cannot write " + std::string(name));
}

Digits::Digits(const Dense& matrix) : matrix_(matrix) {
  if (promote(matrix.element, matrix.element) != matrix.element || matrix.swapped) {
    throw std::invalid_argument("a matrix must be converted before it is written as text");
  }
}

std::string_view Digits::operator()(std::int64_t row, std::int64_t column, int part) {
  const std::size_t size = part_size(matrix_.element);
  const char* const bytes =
      matrix_.data.get() + matrix_.index(row, column) * info(matrix_.element).size + part * size;
  return size == sizeof(float) ? spell<float>(bytes, text_.data())
                               : spell<double>(bytes, text_.data());
}

}  // namespace tessera::cli::formats
