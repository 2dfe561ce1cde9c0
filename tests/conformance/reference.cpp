#include "reference.hpp"

namespace conformance {
namespace {

// Real numbers multiply as such, where Inf * 1 has no NaN for an imaginary part.
inline Complex times(Complex x, Complex y) {
  if (x.imag() == 0 && y.imag() == 0) return x.real() * y.real();
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

Complex over(Complex x, Complex y) {
  return x.imag() == 0 && y.imag() == 0 ? x.real() / y.real() : x / y;
}

Dense operator*(const Dense& x, const Dense& y) {
  Dense product(x.rows, y.columns);
  for (std::int64_t j = 0; j < y.columns; ++j) {
    for (std::int64_t l = 0; l < x.columns; ++l) {
      const Complex factor = y(l, j);
      if (factor == 0.0) continue;
      for (std::int64_t i = 0; i < x.rows; ++i) {
        const Complex term = times(x(i, l), factor);
        if (!std::isnan(term.real() + term.imag()) || x(i, l) != 0.0) product(i, j) += term;
      }
    }
  }
  return product;
}

void add(Dense& sum, Complex factor, const Dense& term) {
  for (std::size_t at = 0; at < sum.entries.size(); ++at) {
    sum.entries[at] += times(factor, term.entries[at]);
  }
}

// The X of T X = B.
Dense substitute(const Dense& t, bool lower, Dense x) {
  for (std::int64_t j = 0; j < x.columns; ++j) {
    for (std::int64_t step = 0; step < t.rows; ++step) {
      const std::int64_t l = lower ? step : t.rows - 1 - step;
      x(l, j) = over(x(l, j), t(l, l));
      for (std::int64_t i = lower ? l + 1 : 0; i < (lower ? t.rows : l); ++i) {
        x(i, j) -= times(t(i, l), x(l, j));
      }
    }
  }
  return x;
}

Dense solve(const Call& call, const Dense& t, const Dense& b) {
  const bool lower = (call.uplo == TESSERA_LOWER) == (call.trans_a == TESSERA_NO_TRANSPOSE);
  if (call.side == TESSERA_LEFT) return substitute(t, lower, b);
  const Dense x = substitute(op(t, TESSERA_TRANSPOSE), !lower, op(b, TESSERA_TRANSPOSE));
  return op(x, TESSERA_TRANSPOSE);
}

// What alpha multiplies; of a rank-2k update, the first half.
Dense product(const Call& call, const Operand& a, const Operand& b, const Operand& c) {
  if (call.is(TESSERA_GEMM, TESSERA_GEMMT)) return op(a, call.trans_a) * op(b, call.trans_b);
  if (call.is(TESSERA_TRSM)) return solve(call, whole(call, a), op(c));
  if (call.has_side()) return from_side(call.side, whole(call, a), op(call.has_b() ? b : c));
  const tessera_transpose mirror =
      call.is_hermitian() ? TESSERA_CONJUGATE_TRANSPOSE : TESSERA_TRANSPOSE;
  return op(a, call.trans_a) * op(op(call.has_b() ? b : a, call.trans_a), mirror);
}

}  // namespace

Dense op(const Operand& x, tessera_transpose transpose) {
  Dense copy(x.rows(), x.columns());
  for (std::int64_t j = 0; j < copy.columns; ++j) {
    for (std::int64_t i = 0; i < copy.rows; ++i) copy(i, j) = x.at(i, j);
  }
  return op(copy, transpose);
}

Dense op(const Dense& x, tessera_transpose transpose) {
  if (transpose == TESSERA_NO_TRANSPOSE) return x;
  Dense result(x.columns, x.rows);
  for (std::int64_t j = 0; j < x.columns; ++j) {
    for (std::int64_t i = 0; i < x.rows; ++i) {
      result(j, i) = transpose == TESSERA_TRANSPOSE ? x(i, j) : std::conj(x(i, j));
    }
  }
  return result;
}

Dense whole(const Call& call, const Operand& a) {
  Dense full(call.k, call.k);
  for (std::int64_t j = 0; j < call.k; ++j) {
    for (std::int64_t i = 0; i < call.k; ++i) {
      if (call.in_triangle(i, j)) {
        full(i, j) = a.at(i, j);
      } else if (!call.is_in_place()) {
        full(i, j) = call.is_hermitian() ? std::conj(a.at(j, i)) : a.at(j, i);
      }
    }
    if (call.diagonal == TESSERA_UNIT) full(j, j) = 1;
    if (call.is_hermitian()) full(j, j).imag(0);
  }
  return op(full, call.trans_a);
}

Dense from_side(tessera_side side, const Dense& a, const Dense& x) {
  return side == TESSERA_LEFT ? a * x : x * a;
}

Dense reference(const Call& call, const Operand& a, const Operand& b, const Operand& c) {
  Dense old = op(c);
  if (call.is_trivial() && call.beta == 1.0) return old;

  const auto make_diagonal_real = [&](Dense& x) {
    if (!call.is_hermitian() || !call.writes_triangle()) return;
    for (std::int64_t i = 0; i < call.n; ++i) x(i, i).imag(0);
  };
  Dense result(call.m, call.n);
  make_diagonal_real(old);
  if (call.beta != 0.0) add(result, call.beta, old);
  if (!call.is_trivial()) add(result, call.alpha, product(call, a, b, c));
  if (!call.is_trivial() && call.is(TESSERA_SYR2K, TESSERA_HER2K)) {
    add(result, call.is_hermitian() ? std::conj(call.alpha) : call.alpha, product(call, b, a, c));
  }
  make_diagonal_real(result);
  return result;
}

}  // namespace conformance
