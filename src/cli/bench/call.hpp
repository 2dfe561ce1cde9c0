// What is to be timed: a routine with its type, its sizes and its flags.
#pragma once

#include <tessera/tessera.h>

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tessera::cli {

enum class Type : std::uint8_t {
  f32 = TESSERA_F32,
  f64 = TESSERA_F64,
  c64 = TESSERA_C64,
  c128 = TESSERA_C128,
  f16 = TESSERA_F16,
  bf16 = TESSERA_BF16
};

inline constexpr std::array all_types = {Type::f16, Type::bf16, Type::f32,
                                         Type::f64, Type::c64,  Type::c128};

const char* name_of(Type type);
inline bool is_complex(Type type) { return type == Type::c64 || type == Type::c128; }
inline bool is_half(Type type) { return type == Type::f16 || type == Type::bf16; }
inline bool needs_fp64(Type type) { return type == Type::f64 || type == Type::c128; }

// Calls `function` with a zero of the type's arithmetic, which is float for f16 and bf16.
template <class Function>
auto with_element(Type type, const Function& function) {
  if (!is_complex(type)) return type == Type::f64 ? function(0.0) : function(0.0F);
  return type == Type::c64 ? function(std::complex<float>()) : function(std::complex<double>());
}

inline std::size_t size_of(Type type) {
  return is_half(type) ? 2 : with_element(type, [](auto zero) { return sizeof zero; });
}

// The values of the `precision` setting.
enum class Precision : std::uint8_t { strict, compensated, tf32 };

const char* word_for(Precision precision);
Precision precision_named(const std::string& setting);

// The result is m by n, and k is the inner dimension.
struct Shape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;

  [[nodiscard]] double flops() const;      // of a real GEMM
  [[nodiscard]] std::string name() const;  // "512" or "300x200x100"
  bool operator==(const Shape&) const = default;
};

// Routines of one form take the same arguments.
enum class Form : std::uint8_t {
  general,
  symmetric,
  rank_k,
  rank_2k,
  triangular,
  factorisation,
  solve
};

struct RoutineInfo {
  tessera_routine id;
  const char* name;
  Form form;
  bool hermitian = false;      // then the row before it is its symmetric twin
  const char* library = name;  // what the BLAS or LAPACK calls it, without the type's letter
};

inline constexpr std::array<RoutineInfo, 15> routines{{
    {TESSERA_GEMM, "gemm", Form::general},
    {TESSERA_GEMMT, "gemmt", Form::general},
    {TESSERA_SYMM, "symm", Form::symmetric},
    {TESSERA_HEMM, "hemm", Form::symmetric, true},
    {TESSERA_SYRK, "syrk", Form::rank_k},
    {TESSERA_HERK, "herk", Form::rank_k, true},
    {TESSERA_SYR2K, "syr2k", Form::rank_2k},
    {TESSERA_HER2K, "her2k", Form::rank_2k, true},
    {TESSERA_TRMM, "trmm", Form::triangular},
    {TESSERA_TRSM, "trsm", Form::triangular},
    {TESSERA_GEMM_BATCHED, "batched", Form::general, false, "gemm"},
    {TESSERA_POTRF, "cholesky", Form::factorisation, false, "potrf"},
    {TESSERA_GETRF, "lu", Form::factorisation, false, "getrf"},
    {TESSERA_GESV, "solve", Form::solve, false, "gesv"},
    {TESSERA_POSV, "spd-solve", Form::solve, false, "posv"},
}};

// Of a matrix as it is stored.
inline std::size_t element_count(std::int64_t rows, std::int64_t columns = 1) {
  return static_cast<std::size_t>(rows) * static_cast<std::size_t>(columns);
}

struct Extent {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  [[nodiscard]] std::int64_t size() const { return rows * columns; }
};

inline bool transposes(tessera_transpose trans) {
  return trans == TESSERA_TRANSPOSE || trans == TESSERA_CONJUGATE_TRANSPOSE;
}

// Column-major, with alpha = 1 and beta = 0. A flag that the routine does not have is 0. In a solve
// m and k are the order of A, and n counts the right-hand sides.
struct Call {
  Type type = Type::f32;
  Shape shape;
  tessera_routine routine = TESSERA_GEMM;
  tessera_side side = 0;
  tessera_uplo uplo = 0;
  tessera_transpose trans_a = TESSERA_NO_TRANSPOSE;
  tessera_transpose trans_b = TESSERA_NO_TRANSPOSE;
  tessera_diagonal diagonal = 0;
  std::int64_t count = 1;  // of a batch, whose items follow each other without gaps
  Precision precision = Precision::strict;

  // Without the flags that the routine lacks, with the transposes that it has, and with the edge
  // that it does not take set from the others.
  [[nodiscard]] Call fitted() const;

  // With no edge, and no count, above `edge`.
  [[nodiscard]] Call corner(std::int64_t edge) const;

  [[nodiscard]] const RoutineInfo& info() const {
    return *std::ranges::find(routines, routine, &RoutineInfo::id);
  }
  [[nodiscard]] bool solves() const { return info().form == Form::solve; }
  [[nodiscard]] bool factors() const { return info().form == Form::factorisation || solves(); }
  [[nodiscard]] bool in_place() const { return info().form == Form::triangular || factors(); }
  [[nodiscard]] bool writes_triangle() const { return uplo != 0 && side == 0 && !solves(); }
  [[nodiscard]] bool can_refine() const { return solves() && needs_fp64(type); }

  // The epsilon to which inputs or results are rounded beside the arithmetic's own; 0 if none.
  [[nodiscard]] double coarse_epsilon() const;

  [[nodiscard]] Extent a() const;
  [[nodiscard]] Extent b() const;  // empty if the routine has no B

  // Real operations, by the leading term: n^2 k for SYRK, and four times as many if complex.
  [[nodiscard]] double flops() const;
  [[nodiscard]] double bytes() const;  // of the matrices and of what their check keeps

  [[nodiscard]] std::string blas_name() const;  // "zherk"; "sgemm" for a batch
  [[nodiscard]] std::string name() const;       // "trsm (left, lower, n, non-unit) f64"
  [[nodiscard]] std::string size_name() const;  // "512" or "64, count 4096"
  [[nodiscard]] std::string title() const { return name() + ", size " + size_name(); }

  // Each option of `bench` that applies, such as "side", with its value.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> flags() const;

  bool operator==(const Call&) const = default;
};

// As the options spell them: "left", "upper", "non-unit", "t". No two flags share a value.
const char* word_for(std::int32_t flag);

}  // namespace tessera::cli
