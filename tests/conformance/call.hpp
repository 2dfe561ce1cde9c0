// The arguments of a call of any level-3 routine, as plain data, and the call itself.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "elements.hpp"
#include "rng.hpp"

namespace conformance {

inline constexpr std::array<tessera_routine, 10> routines{
    TESSERA_GEMM, TESSERA_GEMMT, TESSERA_SYMM,  TESSERA_HEMM, TESSERA_SYRK,
    TESSERA_HERK, TESSERA_SYR2K, TESSERA_HER2K, TESSERA_TRMM, TESSERA_TRSM};

// The matrix that is written is called C throughout, also the B of TRMM and TRSM.
struct Call {
  tessera_routine routine = TESSERA_GEMM;
  tessera_type type = TESSERA_F32;
  std::int64_t m = 0, n = 0, k = 0;
  Complex alpha = 1, beta = 0;
  tessera_layout layout = TESSERA_COLUMN_MAJOR;
  tessera_side side = TESSERA_LEFT;
  tessera_uplo uplo = TESSERA_LOWER;
  tessera_transpose trans_a = TESSERA_NO_TRANSPOSE, trans_b = TESSERA_NO_TRANSPOSE;
  tessera_diagonal diagonal = TESSERA_NON_UNIT;
  std::int64_t padding = 0;
  // Any of these makes a GEMM a fused one.
  tessera_type result_type = 0;
  tessera_activation activation = TESSERA_IDENTITY;
  bool column_bias = false, row_bias = false;
  std::uint64_t seed = 1;

  template <class... Routines>
  [[nodiscard]] bool is(Routines... any) const {
    return ((routine == any) || ...);
  }
  [[nodiscard]] bool is_hermitian() const {
    return is_complex(type) && is(TESSERA_HEMM, TESSERA_HERK, TESSERA_HER2K);
  }
  [[nodiscard]] bool is_in_place() const { return is(TESSERA_TRMM, TESSERA_TRSM); }
  [[nodiscard]] bool has_side() const { return is_in_place() || is(TESSERA_SYMM, TESSERA_HEMM); }
  [[nodiscard]] bool writes_triangle() const { return !has_side() && !is(TESSERA_GEMM); }
  [[nodiscard]] bool has_b() const { return !is_in_place() && !is(TESSERA_SYRK, TESSERA_HERK); }
  [[nodiscard]] bool is_fused() const {
    return result_type != 0 || activation != TESSERA_IDENTITY || column_bias || row_bias;
  }
  [[nodiscard]] bool is_trivial() const { return m == 0 || n == 0 || k == 0 || alpha == 0.0; }
  [[nodiscard]] tessera_type type_of_c() const { return result_type != 0 ? result_type : type; }

  [[nodiscard]] bool in_triangle(std::int64_t row, std::int64_t column) const {
    return uplo == TESSERA_LOWER ? row >= column : row <= column;
  }
  [[nodiscard]] bool reads_a(std::int64_t row, std::int64_t column) const {
    return !has_side() || (in_triangle(row, column) && (row != column || diagonal != TESSERA_UNIT));
  }
  [[nodiscard]] bool writes_c(std::int64_t row, std::int64_t column) const {
    return !writes_triangle() || in_triangle(row, column);
  }

  // With the sizes, flags and scalars that the routine lacks, or ties to others, put right.
  [[nodiscard]] Call settled() const;
  // As in the statistics: "zherk".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string text() const;
};

// Random flags, scalars, padding and seed, and for a GEMM in a real type often an epilogue.
Call random_call(Rng& rng, tessera_routine routine, tessera_type type, std::int64_t m,
                 std::int64_t n, std::int64_t k);

// The call with every side, triangle, transpose and diagonal that its routine has.
std::vector<Call> with_every_flag(const Call& call);

// Alpha and beta as the call takes them. Behind a real one lies NaN.
struct Scalars {
  explicit Scalars(const Call& call);
  Complex alpha{NAN, NAN}, beta{NAN, NAN};
};

struct Addresses {
  const void *alpha, *beta;
  const void* a;
  std::int64_t lda;
  const void* b;
  std::int64_t ldb;
  void* c;
  std::int64_t ldc;
  tessera_epilogue epilogue;
};

tessera_status invoke(tessera_engine* engine, const Call& call, const Addresses& at);

}  // namespace conformance
