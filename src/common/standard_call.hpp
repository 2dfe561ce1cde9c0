// One call of the BLAS or LAPACK as data, and how it reaches the function of tessera.h.
#pragma once

#include <tessera/tessera.h>

#include <tuple>
#include <utility>

#include "common/routines.hpp"

namespace tessera::standard {

using tables::Routine;

// Of a matrix as it is stored.
struct Extent {
  Index rows = 0;
  Index columns = 0;

  [[nodiscard]] constexpr Index size() const { return rows * columns; }
};

// Those that a routine lacks are empty.
struct Extents {
  Extent a, b, c;
};

// What a routine does not take keeps a valid value.
struct Call {
  Routine routine = Routine::gemm;
  Type type = Type::f32;
  tessera_layout layout = TESSERA_COLUMN_MAJOR;
  tessera_side side = TESSERA_LEFT;
  tessera_uplo uplo = TESSERA_UPPER;
  tessera_transpose trans_a = TESSERA_NO_TRANSPOSE;
  tessera_transpose trans_b = TESSERA_NO_TRANSPOSE;
  tessera_diagonal diagonal = TESSERA_NON_UNIT;
  Index m = 0, n = 0, k = 0;
  Index lda = 1, ldb = 1, ldc = 1;
  const void* alpha = nullptr;
  const void* beta = nullptr;
  void* a = nullptr;
  void* b = nullptr;
  void* c = nullptr;
  void* ipiv = nullptr;  // these two in the caller's integers
  void* info = nullptr;

  [[nodiscard]] constexpr const Signature& signature() const { return row_of(routine).signature; }

  // m and k as Sizes has them, also where the routine does not take them.
  [[nodiscard]] constexpr Index rows() const { return signature().takes(Argument::m) ? m : n; }
  [[nodiscard]] constexpr Index depth() const {
    if (signature().kind == Kind::factorisation) return std::min(rows(), n);
    return signature().takes(Argument::k) ? k : side == TESSERA_RIGHT ? n : rows();
  }
  [[nodiscard]] constexpr Sizes sizes() const { return sizes_of(rows(), n, depth()); }

  [[nodiscard]] constexpr Extents extents() const {
    const auto stored = [](tessera_transpose trans, Index height, Index width) {
      return trans == TESSERA_NO_TRANSPOSE ? Extent{height, width} : Extent{width, height};
    };
    const Extent result{rows(), n};
    const Extent left = stored(trans_a, rows(), k);
    switch (signature().kind) {
      case Kind::general:
        return {left, stored(trans_b, k, n), result};
      case Kind::rank_k:
        return {left, {}, result};
      case Kind::rank_2k:
        return {left, left, result};
      case Kind::symmetric:
        return {{depth(), depth()}, result, result};
      case Kind::triangular:
      case Kind::solve:
        return {{depth(), depth()}, result, {}};
      case Kind::factorisation:
        break;
    }
    return {result, {}, {}};
  }
};

// In the order of Argument.
template <Argument argument>
inline constexpr auto field_of = std::get<static_cast<std::size_t>(argument)>(std::tuple{
    nullptr,         &Call::layout, &Call::side, &Call::uplo, &Call::trans_a, &Call::trans_b,
    &Call::diagonal, &Call::m,      &Call::n,    &Call::k,    &Call::lda,     &Call::ldb,
    &Call::ldc,      &Call::alpha,  &Call::beta, &Call::a,    &Call::b,       &Call::c,
    &Call::ipiv,     &Call::ipiv,   &Call::info});

// A function that cannot fail on its matrix lacks the last argument, `info`.
template <Routine routine, class... Parameters>
tessera_status apply(tessera_status (*function)(tessera_engine*, tessera_type, Parameters...),
                     tessera_engine* engine, const Call& call) {
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    return function(
        engine, c_type(call.type),
        static_cast<Parameters>(call.*field_of<row_of(routine).signature.arguments[index]>)...);
  }(std::index_sequence_for<Parameters...>());
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define TESSERA_MEMBER(name, ...) decltype(&tessera_##name) name = nullptr;
#define TESSERA_RUN(name, constant, ...)                                \
  static_assert(static_cast<int>(Routine::name) == TESSERA_##constant); \
  if (call.routine == Routine::name) return apply<Routine::name>(name, engine, call);
// NOLINTEND(bugprone-macro-parentheses)

// By address, since the drop-in does not link them.
struct Functions {
  TESSERA_STANDARD_ROUTINES(TESSERA_MEMBER)

  // The call's `ipiv` and `info` must have 64 bits.
  tessera_status run(tessera_engine* engine, const Call& call) const {
    TESSERA_STANDARD_ROUTINES(TESSERA_RUN)
    return TESSERA_INVALID_ARGUMENT;
  }
};
static_assert(sizeof(Functions) / sizeof(&tessera_gemm) +
                      std::ranges::count(routine_table, 0U,
                                         [](const RoutineRow& row) {
                                           return row.signature.taken;
                                         }) ==
                  routine_table.size(),
              "a routine with a signature is missing from TESSERA_STANDARD_ROUTINES");

}  // namespace tessera::standard
