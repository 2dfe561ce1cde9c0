// A stored matrix as a routine sees it, in the wider arithmetic of the check.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

namespace tessera::cli {

template <class T>
using RealOf = decltype(std::real(T()));

template <class T>
inline constexpr bool is_real = std::is_same_v<T, RealOf<T>>;

// Sums in the check are wider than the product's, so that their own rounding does not count.
template <class T>
using WideReal = std::conditional_t<std::is_same_v<RealOf<T>, float>, double, long double>;
template <class T>
using Wide = std::conditional_t<is_real<T>, WideReal<T>, std::complex<WideReal<T>>>;

template <class T>
T conjugate(T value) {
  if constexpr (is_real<T>) {
    return value;
  } else {
    return std::conj(value);
  }
}

enum class Structure : std::uint8_t { general, symmetric, hermitian, triangular };

// Column-major without padding. Rows and columns count after any transposition.
template <class T>
struct Factor {
  const T* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  bool transposed = false;
  bool conjugated = false;
  Structure structure = Structure::general;
  bool lower = false;  // the triangle that is stored
  bool unit = false;
  bool inverted = false;  // a triangle, which only times() inverts

  Wide<T> operator()(std::size_t i, std::size_t j) const {
    if (transposed) std::swap(i, j);
    const bool mirrored = structure != Structure::general && i != j && (i > j) != lower;
    if (mirrored && structure == Structure::triangular) return 0;
    if (mirrored) std::swap(i, j);
    if (unit && i == j) return 1;
    const Wide<T> value = data[i + j * (transposed ? columns : rows)];
    if constexpr (!is_real<T>) {
      const bool hermitian = structure == Structure::hermitian;
      if (hermitian && i == j) return value.real();
      if (conjugated != (hermitian && mirrored)) return std::conj(value);
    }
    return value;
  }

  [[nodiscard]] Factor transpose(bool conjugate) const {
    Factor other = *this;
    std::swap(other.rows, other.columns);
    other.transposed = !transposed;
    other.conjugated = conjugated != conjugate;
    return other;
  }

  // Calls visit(i, j, entry) in the order of storage.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t outer = 0; outer < (transposed ? rows : columns); ++outer) {
      for (std::size_t inner = 0; inner < (transposed ? columns : rows); ++inner) {
        const std::size_t i = transposed ? outer : inner;
        const std::size_t j = transposed ? inner : outer;
        visit(i, j, (*this)(i, j));
      }
    }
  }

  [[nodiscard]] std::vector<double> row_squares() const {
    std::vector<double> squares(rows);
    for_each([&](std::size_t i, std::size_t, Wide<T> entry) {
      squares[i] += static_cast<double>(std::norm(entry));
    });
    return squares;
  }

  [[nodiscard]] std::vector<Wide<T>> times(const std::vector<Wide<T>>& x) const {
    if (inverted) return substitute(x);
    std::vector<Wide<T>> y(rows);
    for_each([&](std::size_t i, std::size_t j, Wide<T> entry) { y[i] += entry * x[j]; });
    return y;
  }

 private:
  [[nodiscard]] std::vector<Wide<T>> substitute(std::vector<Wide<T>> x) const {
    const bool forward = lower != transposed;
    for (std::size_t step = 0; step < rows; ++step) {
      const std::size_t j = forward ? step : rows - 1 - step;
      x[j] /= (*this)(j, j);
      for (std::size_t i = forward ? j + 1 : 0; i < (forward ? rows : j); ++i) {
        x[i] -= (*this)(i, j) * x[j];
      }
    }
    return x;
  }
};

}  // namespace tessera::cli
