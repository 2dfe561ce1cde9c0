// A column-major matrix in f32, f64, c64 or c128, whose elements are read and written as c128.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "formats/dense.hpp"

namespace tessera::cli {

using Complex = std::complex<double>;

// Unlike std::abs it cannot overflow, and is within a factor of the square root of 2 of that.
inline double larger_part(Complex value) {
  return std::max(std::abs(value.real()), std::abs(value.imag()));
}

inline bool is_finite(Complex value) {
  return std::isfinite(value.real()) && std::isfinite(value.imag());
}

// Copies share their elements.
class Columns {
 public:
  explicit Columns(formats::OwnedDense matrix) : owned_(std::move(matrix)) {}

  [[nodiscard]] const formats::Dense& matrix() const { return owned_.matrix(); }
  [[nodiscard]] formats::Element type() const { return matrix().element; }
  [[nodiscard]] std::int64_t rows() const { return matrix().shape.rows; }
  [[nodiscard]] std::int64_t columns() const { return matrix().shape.columns; }
  [[nodiscard]] std::int64_t leading_dimension() const { return std::max<std::int64_t>(rows(), 1); }
  [[nodiscard]] bool is_complex() const { return parts(type()) == 2; }
  [[nodiscard]] bool is_single() const { return part_size(type()) == sizeof(float); }
  [[nodiscard]] void* data() { return owned_.values<void>(); }

  [[nodiscard]] Complex operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t index = row + column * rows();
    if (!is_complex()) return part(index);
    return {part(2 * index), part(2 * index + 1)};
  }

  // Rounds, and in a real type drops the imaginary part.
  void set(std::int64_t row, std::int64_t column, Complex value) {
    const std::int64_t index = row + column * rows();
    set_part(is_complex() ? 2 * index : index, value.real());
    if (is_complex()) set_part(2 * index + 1, value.imag());
  }

  // Calls `visit` with all the real numbers, as a span of float or of double.
  template <class Visit>
  auto with_parts(Visit visit) const {
    if (is_single()) return visit(std::span(matrix().values<float>(), part_count()));
    return visit(std::span(matrix().values<double>(), part_count()));
  }

  // Multiplies by 2 to that power, rounding once.
  void scale(int exponent) {
    if (exponent == 0) return;
    for (std::size_t i = 0; i < part_count(); ++i) set_part(i, std::ldexp(part(i), exponent));
  }

 private:
  [[nodiscard]] std::size_t part_count() const { return rows() * columns() * parts(type()); }
  [[nodiscard]] double part(std::int64_t index) const {
    return is_single() ? matrix().values<float>()[index] : matrix().values<double>()[index];
  }
  void set_part(std::int64_t index, double value) {
    if (is_single()) {
      owned_.values<float>()[index] = static_cast<float>(value);
    } else {
      owned_.values<double>()[index] = value;
    }
  }

  formats::OwnedDense owned_;
};

// The exponents of the largest real number, and of the smallest that is not zero.
struct Range {
  int largest = 0;
  int smallest = 0;
  bool all_zero = true;
};

// The numbers must be finite.
inline Range range_of(const Columns& matrix) {
  return matrix.with_parts([](auto parts) {
    double largest = 0;
    double smallest = std::numeric_limits<double>::max();
    for (const double part : parts) {
      largest = std::max(largest, std::abs(part));
      smallest = std::min(smallest, part != 0 ? std::abs(part) : smallest);
    }
    return largest == 0 ? Range{} : Range{std::ilogb(largest), std::ilogb(smallest), false};
  });
}

}  // namespace tessera::cli
