#include "backends/host/vectors.hpp"

#include <array>
#include <vector>

#include "core/elements.hpp"

namespace tessera::host {
namespace {

constexpr Index smallest_block = 32;

// Several columns at a time, which saves passes over y or x and gives the additions room.
template <class T, Index Ways, bool Conjugated>
void subtract_columns(const Matrix& a, Index first, const T* x, T* y) {
  const T* columns = a.elements<T>() + first * a.leading_dimension;
  const Index height = a.region.rows.count;
  const auto at = [&, stride = a.leading_dimension](Index i, std::size_t way) {
    const T value = columns[i + static_cast<Index>(way) * stride];
    return Conjugated ? conjugate(value) : value;
  };
  std::array<T, Ways> own{};
  if (a.transposed) {
    for (Index i = 0; i < height; ++i) {
      for (std::size_t way = 0; way < Ways; ++way) own[way] += times(x[i], at(i, way));
    }
    for (std::size_t way = 0; way < Ways; ++way) y[first + static_cast<Index>(way)] -= own[way];
    return;
  }
  std::copy_n(x + first, Ways, own.begin());
  for (Index i = 0; i < height; ++i) {
    T sum{};
    for (std::size_t way = 0; way < Ways; ++way) sum += times(own[way], at(i, way));
    y[i] -= sum;
  }
}

template <class T, bool Conjugated>
void subtract_general(const Matrix& a, const T* x, T* y) {
  constexpr Index ways = 8;
  const Index width = a.region.columns.count;
  Index first = 0;
  for (; first + ways <= width; first += ways)
    subtract_columns<T, ways, Conjugated>(a, first, x, y);
  for (; first < width; ++first) subtract_columns<T, 1, Conjugated>(a, first, x, y);
}

template <class T>
void subtract_block(Matrix a, const T* x, T* y, ThreadPool& pool) {
  a.structure = Structure::general;
  const auto subtract_rows = [&](Range rows) {
    const Matrix part = a.block(rows, {0, a.columns()});
    if constexpr (is_complex_v<T>) {
      if (a.conjugated) return subtract_general<T, true>(part, x, y + rows.first);
    }
    subtract_general<T, false>(part, x, y + rows.first);
  };
  if (a.bytes() <= 4 * grain_bytes) return subtract_rows({0, a.rows()});
  // Runs of a page at least, which the processor reads ahead.
  pool.parallel_for({0, a.rows()}, std::max(4096 / size_of(a.type), round_up(a.rows() / 16, 64)),
                    subtract_rows);
}

// The halves of a triangle's edge, such that block (second, first) is stored.
std::array<Range, 2> halves_of(const Matrix& a) {
  const Range head{0, a.rows() / 2};
  const Range tail{head.count, a.rows() - head.count};
  return a.is_upper() ? std::array{tail, head} : std::array{head, tail};
}

template <class T>
void subtract_hermitian(const Matrix& a, const T* x, T* y, ThreadPool& pool) {
  if (a.rows() <= smallest_block) {
    for (Index j = 0; j < a.rows(); ++j) {
      for (Index i = 0; i < a.rows(); ++i) y[i] -= times(x[j], element_of<T>(a, i, j));
    }
    return;
  }
  const auto [one, other] = halves_of(a);
  subtract_hermitian(a.block(one, one), x + one.first, y + one.first, pool);
  subtract_hermitian(a.block(other, other), x + other.first, y + other.first, pool);
  subtract_block(a.block(other, one), x + one.first, y + other.first, pool);
  subtract_block(a.block(other, one).transpose().conjugate(), x + other.first, y + one.first, pool);
}

template <class T>
void substitute_in(const Matrix& t, T* x, ThreadPool& pool) {
  if (t.rows() == 1) {
    if (t.structure != Structure::unit_triangular) *x /= element_of<T>(t, 0, 0);
    return;
  }
  const auto [one, other] = halves_of(t);
  substitute_in(t.block(one, one), x + one.first, pool);
  subtract_block(t.block(other, one), x + one.first, x + other.first, pool);
  substitute_in(t.block(other, other), x + other.first, pool);
}

template <class T>
std::vector<T> gathered(const Matrix& column) {
  std::vector<T> copy;
  copy.reserve(static_cast<std::size_t>(column.rows()));
  for (Index i = 0; i < column.rows(); ++i) copy.push_back(element_of<T>(column, i, 0));
  return copy;
}

template <class T>
void put_back(const std::vector<T>& copy, const Matrix& column) {
  Index i = 0;
  for (const T& value : copy) column.elements<T>()[i++ * column.row_stride()] = value;
}

}  // namespace

void subtract_product(const Matrix& a, const Matrix& x, const Matrix& y, ThreadPool& pool) {
  with_blas_element(a.type, [&]<class T>(T) {
    std::vector<T> result = gathered<T>(y);
    (a.structure == Structure::general
         ? subtract_block<T>(a, gathered<T>(x).data(), result.data(), pool)
         : subtract_hermitian(a, gathered<T>(x).data(), result.data(), pool));
    put_back(result, y);
  });
}

void substitute(const Matrix& t, const Matrix& x, ThreadPool& pool) {
  with_blas_element(t.type, [&]<class T>(T) {
    std::vector<T> result = gathered<T>(x);
    substitute_in(t, result.data(), pool);
    put_back(result, x);
  });
}

}  // namespace tessera::host
