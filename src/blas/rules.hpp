// What the standard says about a call: which arguments are wrong, and how much work it is.
// It is inline so that each entry point keeps only the checks of its own routine.
#pragma once

#include "call.hpp"

namespace tessera::blas {

struct Shape {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

struct Shapes {
  Shape a, b, c;
};

// The shape in memory of an operand that is rows by columns after `trans`.
constexpr Shape stored(tessera_transpose trans, std::int64_t rows, std::int64_t columns) {
  return trans == TESSERA_NO_TRANSPOSE ? Shape{rows, columns} : Shape{columns, rows};
}

constexpr std::int64_t order_of_a(const Call& call) {
  return call.side == TESSERA_LEFT ? call.m : call.n;
}

constexpr Shapes shapes_of(const Call& call) {
  const std::int64_t m = call.m;
  const std::int64_t n = call.n;
  const std::int64_t k = call.k;
  const Shape square{order_of_a(call), order_of_a(call)};
  switch (call.routine) {
    case TESSERA_GEMM:
      return {stored(call.trans_a, m, k), stored(call.trans_b, k, n), {m, n}};
    case TESSERA_GEMMT:
      return {stored(call.trans_a, n, k), stored(call.trans_b, k, n), {n, n}};
    case TESSERA_SYMM:
    case TESSERA_HEMM:
      return {square, {m, n}, {m, n}};
    case TESSERA_SYRK:
    case TESSERA_HERK:
      return {stored(call.trans_a, n, k), {}, {n, n}};
    case TESSERA_SYR2K:
    case TESSERA_HER2K:
      return {stored(call.trans_a, n, k), stored(call.trans_a, n, k), {n, n}};
    case TESSERA_TRMM:
    case TESSERA_TRSM:
      return {square, {m, n}, {}};
    case TESSERA_GETRF:
      return {{m, n}, {}, {}};
    case TESSERA_POTRF:
      return {{n, n}, {}, {}};
    default:
      return {{n, n}, {n, k}, {}};
  }
}

constexpr bool allows(const Call& call, tessera_transpose trans) {
  const bool symmetric = call.routine == TESSERA_SYRK || call.routine == TESSERA_SYR2K;
  const bool hermitian = call.routine == TESSERA_HERK || call.routine == TESSERA_HER2K;
  return trans == TESSERA_NO_TRANSPOSE || (trans == TESSERA_TRANSPOSE && !hermitian) ||
         (trans == TESSERA_CONJUGATE_TRANSPOSE && !(symmetric && is_complex(call.type)));
}

template <class Real>
bool is_zero(const void* scalar, bool real) {
  const auto* parts = static_cast<const Real*>(scalar);
  return parts[0] == 0 && (real || parts[1] == 0);
}

inline bool is_zero(const Call& call, Argument which) {
  const void* scalar = which == Argument::alpha ? call.alpha : call.beta;
  const bool real = is_real_scalar(call.routine, call.type, which);
  return is_single(call.type) ? is_zero<float>(scalar, real) : is_zero<double>(scalar, real);
}

constexpr double real_type_flops(const Call& call) {
  const auto m = static_cast<double>(call.m);
  const auto n = static_cast<double>(call.n);
  const auto k = static_cast<double>(call.k);
  switch (call.routine) {
    case TESSERA_GEMM:
      return 2 * m * n * k;
    case TESSERA_SYMM:
    case TESSERA_HEMM:
      return 2 * m * n * static_cast<double>(order_of_a(call));
    case TESSERA_GEMMT:
    case TESSERA_SYRK:
    case TESSERA_HERK:
      return n * n * k;
    case TESSERA_SYR2K:
    case TESSERA_HER2K:
      return 2 * n * n * k;
    case TESSERA_POTRF:
      return n * n * n / 3;
    case TESSERA_POSV:
      return n * n * n / 3 + 2 * n * n * k;
    case TESSERA_GETRF:
      return std::min(m, n) * std::min(m, n) * (std::max(m, n) - std::min(m, n) / 3);
    case TESSERA_GESV:
      return 2 * n * n * n / 3 + 2 * n * n * k;
    case TESSERA_POTRS:
    case TESSERA_GETRS:
      return 2 * n * n * k;
    case TESSERA_TRTRS:
      return n * n * k;
    default:
      return m * n * static_cast<double>(order_of_a(call));
  }
}

// The first argument that the standard refuses, or `none`.
constexpr Argument first_wrong(const Call& call) {
  const bool row_major = call.layout == TESSERA_ROW_MAJOR;
  if (!row_major && call.layout != TESSERA_COLUMN_MAJOR) return Argument::layout;
  if (call.side != TESSERA_LEFT && call.side != TESSERA_RIGHT) return Argument::side;
  if (call.uplo != TESSERA_UPPER && call.uplo != TESSERA_LOWER) return Argument::uplo;
  if (!allows(call, call.trans_a)) return Argument::trans_a;
  if (!allows(call, call.trans_b)) return Argument::trans_b;
  if (call.diagonal != TESSERA_NON_UNIT && call.diagonal != TESSERA_UNIT) return Argument::diagonal;
  if (call.m < 0) return Argument::m;
  if (call.n < 0) return Argument::n;
  if (call.k < 0) return Argument::k;

  const auto too_short = [&](std::int64_t leading_dimension, Shape shape) {
    return leading_dimension < 1 || leading_dimension < (row_major ? shape.columns : shape.rows);
  };
  const Shapes shapes = shapes_of(call);
  if (too_short(call.lda, shapes.a)) return Argument::lda;
  if (too_short(call.ldb, shapes.b)) return Argument::ldb;
  if (too_short(call.ldc, shapes.c)) return Argument::ldc;
  return Argument::none;
}

// The real flops of a valid call; 0 if it multiplies nothing.
inline double flops_of(const Call& call) {
  const double flops = real_type_flops(call);
  if (flops == 0 || (!is_lapack(call.routine) && is_zero(call, Argument::alpha))) return 0;
  return is_complex(call.type) ? 4 * flops : flops;
}

}  // namespace tessera::blas
