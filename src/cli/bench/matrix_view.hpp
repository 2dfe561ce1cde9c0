// A stored matrix as a routine sees it, with the matrix-vector product of the checks. It shares no
// code with the library's own verification, which these checks also judge.
#pragma once

#include <algorithm>
#include <complex>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/elements.hpp"
#include "common/standard_call.hpp"

namespace tessera::cli {

template <class T>
using RealOf = decltype(std::real(T()));

// Sums in the check are wider than the product's, so that their own rounding does not count.
template <class T>
using WideReal = std::conditional_t<std::is_same_v<RealOf<T>, float>, double, long double>;
template <class T>
using Wide = std::conditional_t<is_complex_v<T>, std::complex<WideReal<T>>, WideReal<T>>;

enum class Structure : std::uint8_t { general, symmetric, hermitian, triangular };

// Column-major. Rows and columns count after any transposition.
template <class T>
struct MatrixView {
  MatrixView(const void* elements, standard::Extent extent, Index pitch = 0)
      : data(static_cast<const T*>(elements)),
        rows(extent.rows),
        columns(extent.columns),
        leading_dimension(std::max(pitch, rows)) {}

  const T* data;
  Index rows;
  Index columns;
  Index leading_dimension;
  bool transposed = false;
  bool conjugated = false;
  Structure structure = Structure::general;
  bool lower = false;  // the triangle that is stored
  bool unit = false;
  bool inverted = false;  // a triangle, which only times() inverts

  Wide<T> operator()(Index i, Index j) const {
    if (transposed) std::swap(i, j);
    if (structure == Structure::general || i == j || (i > j) == lower) return stored(i, j);
    return structure == Structure::triangular ? 0 : mirror_of(stored(j, i));
  }

  [[nodiscard]] MatrixView triangle(bool is_lower, bool is_unit = false) const {
    MatrixView other = *this;
    other.structure = Structure::triangular;
    other.lower = is_lower;
    other.unit = is_unit;
    return other;
  }

  [[nodiscard]] MatrixView transpose(bool adjoint) const {
    MatrixView other = *this;
    std::swap(other.rows, other.columns);
    other.transposed = !transposed;
    other.conjugated = conjugated != adjoint;
    return other;
  }

  // The first row that a stored column holds, and the one after its last.
  [[nodiscard]] std::pair<Index, Index> stored_rows(Index j) const {
    const Index height = transposed ? columns : rows;
    if (structure == Structure::general) return {0, height};
    return {lower ? j : 0, lower ? height : std::min(j + 1, height)};
  }

  // Of the rows' 2-norms.
  [[nodiscard]] std::vector<double> row_squares() const {
    std::vector<double> squares(rows);
    for_each([&](Index i, Index, Wide<T> entry) {
      squares[i] += static_cast<double>(std::norm(entry));
    });
    return squares;
  }
  [[nodiscard]] double square() const {
    const std::vector<double> squares = row_squares();
    return std::accumulate(squares.begin(), squares.end(), 0.0);
  }

  template <class X>
  [[nodiscard]] std::vector<Wide<T>> times(const std::vector<X>& x) const {
    if (inverted) return substitute({x.begin(), x.end()});
    std::vector<Wide<T>> y(rows);
    for_each([&](Index i, Index j, Wide<T> entry) { y[i] += entry * x[j]; });
    return y;
  }

 private:
  [[nodiscard]] Wide<T> stored(Index i, Index j) const {
    if (i == j && unit) return 1;
    const Wide<T> value = data[i + j * leading_dimension];
    if (i == j && structure == Structure::hermitian) return std::real(value);
    return conjugated ? conjugate(value) : value;
  }
  [[nodiscard]] Wide<T> mirror_of(Wide<T> entry) const {
    return structure == Structure::hermitian ? conjugate(entry) : entry;
  }

  // Calls visit(i, j, entry) in one pass in the order of storage, since this follows every timed
  // run.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const bool mirrors = structure == Structure::symmetric || structure == Structure::hermitian;
    for (Index j = 0; j < (transposed ? rows : columns); ++j) {
      for (auto [i, end] = stored_rows(j); i < end; ++i) {
        const Wide<T> entry = stored(i, j);
        visit(transposed ? j : i, transposed ? i : j, entry);
        if (mirrors && i != j) visit(transposed ? i : j, transposed ? j : i, mirror_of(entry));
      }
    }
  }

  [[nodiscard]] std::vector<Wide<T>> substitute(std::vector<Wide<T>> x) const {
    const bool forward = lower != transposed;
    for (Index step = 0; step < rows; ++step) {
      const Index j = forward ? step : rows - 1 - step;
      x[j] /= (*this)(j, j);
      for (Index i = forward ? j + 1 : 0; i < (forward ? rows : j); ++i) {
        x[i] -= (*this)(i, j) * x[j];
      }
    }
    return x;
  }
};

}  // namespace tessera::cli
