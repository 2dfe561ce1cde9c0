// What is to be timed: a routine with its type, its sizes and its flags.
#ifndef TESSERA_CLI_MEASURE_CALL_HPP
#define TESSERA_CLI_MEASURE_CALL_HPP

#include <tessera/tessera.h>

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
  c128 = TESSERA_C128
};

const char* name_of(Type type);
inline bool is_complex(Type type) { return type == Type::c64 || type == Type::c128; }
inline bool needs_fp64(Type type) { return type == Type::f64 || type == Type::c128; }

// Both call `function` with a zero of the type's element.
template <class Function>
auto with_real_element(Type type, const Function& function) {
  return type == Type::f32 ? function(0.0F) : function(0.0);
}
template <class Function>
auto with_element(Type type, const Function& function) {
  if (!is_complex(type)) return with_real_element(type, function);
  return type == Type::c64 ? function(std::complex<float>()) : function(std::complex<double>());
}

inline std::size_t size_of(Type type) {
  return with_element(type, [](auto zero) { return sizeof zero; });
}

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
enum class Form : std::uint8_t { general, symmetric, rank_k, rank_2k, triangular };

struct RoutineInfo {
  const char* name;
  Form form;
  bool hermitian = false;  // then the row before it is its symmetric twin
};

// In the order of tessera_routine.
inline constexpr std::array<RoutineInfo, 11> routines{{
    {"gemm", Form::general},
    {"gemmt", Form::general},
    {"symm", Form::symmetric},
    {"hemm", Form::symmetric, true},
    {"syrk", Form::rank_k},
    {"herk", Form::rank_k, true},
    {"syr2k", Form::rank_2k},
    {"her2k", Form::rank_2k, true},
    {"trmm", Form::triangular},
    {"trsm", Form::triangular},
    {"batched", Form::general},
}};

// Of a matrix as it is stored.
struct Extent {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  [[nodiscard]] std::int64_t size() const { return rows * columns; }
};

inline bool transposes(tessera_transpose trans) {
  return trans == TESSERA_TRANSPOSE || trans == TESSERA_CONJUGATE_TRANSPOSE;
}

// Column-major, with alpha = 1 and beta = 0. A flag that the routine does not have is 0.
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

  // Without the flags that the routine lacks, with the transposes that it has, and with the edge
  // that it does not take set from the others.
  [[nodiscard]] Call fitted() const;

  // With no edge, and no count, above `edge`.
  [[nodiscard]] Call corner(std::int64_t edge) const;

  [[nodiscard]] const RoutineInfo& info() const { return routines.at(routine); }
  [[nodiscard]] bool is_real_gemm() const { return routine == TESSERA_GEMM && !is_complex(type); }
  [[nodiscard]] bool in_place() const { return info().form == Form::triangular; }
  [[nodiscard]] bool writes_triangle() const { return uplo != 0 && side == 0; }

  [[nodiscard]] Extent a() const;
  [[nodiscard]] Extent b() const;  // empty if the routine has no B

  // Real operations, by the leading term: n^2 k for SYRK, and four times as many if complex.
  [[nodiscard]] double flops() const;
  [[nodiscard]] double bytes() const;  // of the matrices and of what their check keeps

  [[nodiscard]] std::string blas_name() const;  // "zherk"; "sgemm" for a batch
  [[nodiscard]] std::string name() const;       // "trsm (left, lower, n, non-unit) f64"
  [[nodiscard]] std::string size_name() const;  // "512" or "64, count 4096"

  // Each option of `bench` that applies, such as "side", with its value.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> flags() const;

  bool operator==(const Call&) const = default;
};

// As the options spell them: "left", "upper", "non-unit", "t". No two flags share a value.
const char* word_for(std::int32_t flag);

}  // namespace tessera::cli

#endif
