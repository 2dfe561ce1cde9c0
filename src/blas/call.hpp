// One BLAS or LAPACK call, whichever of its many names it came by.
#pragma once

#include <tessera/tessera.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace tessera::blas {

// In the order in which the standard checks them.
enum class Argument : std::uint8_t {
  none,
  layout,
  side,
  uplo,
  trans_a,
  trans_b,
  diagonal,
  m,
  n,
  k,
  lda,
  ldb,
  ldc,
  alpha,
  beta,
  a,
  b,
  c,
  ipiv,
  info
};

constexpr bool is_integer(Argument argument) {
  return argument >= Argument::m && argument <= Argument::ldc;
}

constexpr bool is_lapack(tessera_routine routine) { return routine >= TESSERA_POTRF; }

// A routine's CBLAS arguments, then `none`. Fortran's are the same without the layout. LAPACK's
// `nrhs` is `k` here.
using Signature = std::array<Argument, 15>;

constexpr Signature signature_of(tessera_routine routine) {
  using enum Argument;
  switch (routine) {
    case TESSERA_GEMM:
      return {layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc};
    case TESSERA_GEMMT:
      return {layout, uplo, trans_a, trans_b, n, k, alpha, a, lda, b, ldb, beta, c, ldc};
    case TESSERA_SYMM:
    case TESSERA_HEMM:
      return {layout, side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc};
    case TESSERA_SYRK:
    case TESSERA_HERK:
      return {layout, uplo, trans_a, n, k, alpha, a, lda, beta, c, ldc};
    case TESSERA_SYR2K:
    case TESSERA_HER2K:
      return {layout, uplo, trans_a, n, k, alpha, a, lda, b, ldb, beta, c, ldc};
    case TESSERA_POTRF:
      return {layout, uplo, n, a, lda, info};
    case TESSERA_POTRS:
    case TESSERA_POSV:
      return {layout, uplo, n, k, a, lda, b, ldb, info};
    case TESSERA_GETRF:
      return {layout, m, n, a, lda, ipiv, info};
    case TESSERA_GETRS:
      return {layout, trans_a, n, k, a, lda, ipiv, b, ldb, info};
    case TESSERA_GESV:
      return {layout, n, k, a, lda, ipiv, b, ldb, info};
    case TESSERA_TRTRS:
      return {layout, uplo, trans_a, diagonal, n, k, a, lda, b, ldb, info};
    default:
      return {layout, side, uplo, trans_a, diagonal, m, n, alpha, a, lda, b, ldb};
  }
}

// Counts from 0 at the layout, which makes it Fortran's position, and one less than CBLAS's.
constexpr int index_of(tessera_routine routine, Argument argument) {
  const Signature signature = signature_of(routine);
  return static_cast<int>(std::ranges::find(signature, argument) - signature.begin());
}

// OpenBLAS's and MKL's addition to the standard: conjugate, but do not transpose.
inline constexpr tessera_transpose conjugate_only = 114;

constexpr bool is_complex(tessera_type type) { return type == TESSERA_C64 || type == TESSERA_C128; }
constexpr bool is_single(tessera_type type) { return type == TESSERA_F32 || type == TESSERA_C64; }

constexpr bool is_real_scalar(tessera_routine routine, tessera_type type, Argument scalar) {
  return !is_complex(type) || routine == TESSERA_HERK ||
         (routine == TESSERA_HER2K && scalar == Argument::beta);
}

// What a routine does not take keeps a valid value.
struct Call {
  tessera_routine routine = TESSERA_GEMM;
  tessera_type type = TESSERA_F32;
  tessera_layout layout = TESSERA_COLUMN_MAJOR;
  tessera_side side = TESSERA_LEFT;
  tessera_uplo uplo = TESSERA_UPPER;
  tessera_transpose trans_a = TESSERA_NO_TRANSPOSE;
  tessera_transpose trans_b = TESSERA_NO_TRANSPOSE;
  tessera_diagonal diagonal = TESSERA_NON_UNIT;
  std::int64_t m = 0, n = 0, k = 0;
  std::int64_t lda = 1, ldb = 1, ldc = 1;
  const void* alpha = nullptr;
  const void* beta = nullptr;
  void* a = nullptr;
  void* b = nullptr;
  void* c = nullptr;
  void* ipiv = nullptr;  // these two in the caller's integers
  void* info = nullptr;
};

}  // namespace tessera::blas
