// Matrices as plain numbers in complex double, in which the tests work out what to expect.
#pragma once

#include "operand.hpp"
#include "rng.hpp"

namespace conformance {

// Real numbers multiply as such, where Inf * 1 has no NaN for an imaginary part.
inline Complex times(Complex x, Complex y) {
  if (x.imag() == 0 && y.imag() == 0) return x.real() * y.real();
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

struct Dense {
  Dense(std::int64_t rows, std::int64_t columns)
      : rows(rows), columns(columns), entries(rows * columns) {}

  Complex& operator()(std::int64_t row, std::int64_t column) {
    return entries[row + column * rows];
  }
  Complex operator()(std::int64_t row, std::int64_t column) const {
    return entries[row + column * rows];
  }

  std::int64_t rows, columns;
  std::vector<Complex> entries;
};

Dense op(const Operand& x, tessera_transpose transpose = TESSERA_NO_TRANSPOSE);
Dense op(const Dense& x, tessera_transpose transpose);

Dense operator*(const Dense& x, const Dense& y);
// sum += factor term
void add(Dense& sum, Complex factor, const Dense& term);
Dense scaled(Complex factor, const Dense& x);
Dense rounded(Dense x, tessera_type type);

// The largest magnitude; NaN if there is one.
double largest(const Dense& x);
// The first entry that is not as expected; empty if none is. NaN equals NaN.
std::string difference(const Dense& found, const Dense& expected);

template <class Entry>
Dense tabulate(std::int64_t rows, std::int64_t columns, Entry entry) {
  Dense x(rows, columns);
  for (std::int64_t j = 0; j < columns; ++j) {
    for (std::int64_t i = 0; i < rows; ++i) x(i, j) = entry(i, j);
  }
  return x;
}
Dense constant(std::int64_t rows, std::int64_t columns, Complex value);
Dense from_rows(const std::vector<std::vector<double>>& rows);

// With parts from -most to most.
Complex random_integer(Rng& rng, tessera_type type, std::int64_t most = 3);
Dense random_integers(Rng& rng, tessera_type type, std::int64_t rows, std::int64_t columns);
// Numbers of the type, with parts from -1 to 1.
Dense random_reals(Rng& rng, tessera_type type, std::int64_t rows, std::int64_t columns);

// In the caller's memory, with padding.
Operand stored(const Dense& x, tessera_type type, tessera_layout layout);

}  // namespace conformance
