// The table of routines, from which their names, flops and statistics follow everywhere.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/types.hpp"

namespace tessera {

// It starts with the values of the C interface's tessera_routine.
enum class Routine : std::uint8_t {
  gemm,
  gemmt,
  symm,
  hemm,
  syrk,
  herk,
  syr2k,
  her2k,
  trmm,
  trsm,
  gemm_batched,
  potrf,
  potrs,
  posv,
  getrf,
  getrs,
  gesv,
  trtrs,
  gesv_mixed,
  posv_mixed,
  elementwise
};

// The result is m by n. k is the inner dimension, which is the order of a square A.
struct Sizes {
  double m = 0;
  double n = 0;
  double k = 0;
};

// The leading terms of the flops in a real type.
namespace flop_count {
constexpr double product(Sizes s) { return 2 * s.m * s.n * s.k; }
constexpr double half_product(Sizes s) { return s.m * s.n * s.k; }
constexpr double potrf(Sizes s) { return s.m * s.m * s.m / 3; }
constexpr double getrf(Sizes s) {
  const double shorter = std::min(s.m, s.n);
  return shorter * shorter * (std::max(s.m, s.n) - shorter / 3);
}
constexpr double posv(Sizes s) { return potrf(s) + product(s); }
constexpr double gesv(Sizes s) { return getrf({s.m, s.m}) + product(s); }
constexpr double elements(Sizes s) { return s.m * s.n; }
}  // namespace flop_count

struct RoutineRow {
  Routine routine;
  std::string_view name;
  double (*flops)(Sizes);
};

inline constexpr std::array routine_table{
    RoutineRow{Routine::gemm, "gemm", flop_count::product},
    RoutineRow{Routine::gemmt, "gemmt", flop_count::half_product},
    RoutineRow{Routine::symm, "symm", flop_count::product},
    RoutineRow{Routine::hemm, "hemm", flop_count::product},
    RoutineRow{Routine::syrk, "syrk", flop_count::half_product},
    RoutineRow{Routine::herk, "herk", flop_count::half_product},
    RoutineRow{Routine::syr2k, "syr2k", flop_count::product},
    RoutineRow{Routine::her2k, "her2k", flop_count::product},
    RoutineRow{Routine::trmm, "trmm", flop_count::half_product},
    RoutineRow{Routine::trsm, "trsm", flop_count::half_product},
    RoutineRow{Routine::gemm_batched, "gemm_batched", flop_count::product},
    RoutineRow{Routine::potrf, "potrf", flop_count::potrf},
    RoutineRow{Routine::potrs, "potrs", flop_count::product},
    RoutineRow{Routine::posv, "posv", flop_count::posv},
    RoutineRow{Routine::getrf, "getrf", flop_count::getrf},
    RoutineRow{Routine::getrs, "getrs", flop_count::product},
    RoutineRow{Routine::gesv, "gesv", flop_count::gesv},
    RoutineRow{Routine::trtrs, "trtrs", flop_count::half_product},
    RoutineRow{Routine::gesv_mixed, "gesv_mixed", flop_count::gesv},
    RoutineRow{Routine::posv_mixed, "posv_mixed", flop_count::posv},
    RoutineRow{Routine::elementwise, "elementwise", flop_count::elements},
};
static_assert(has_row_for_each(routine_table, &RoutineRow::routine, Routine::elementwise));

constexpr const RoutineRow& row_of(Routine routine) {
  return routine_table[static_cast<std::size_t>(routine)];
}

// Such as "zherk".
inline std::string name_of(Routine routine, Type type) {
  return row_of(type).letter + std::string(row_of(routine).name);
}

// In real operations, of which a complex multiply-add has four times as many.
constexpr double flops_of(Routine routine, Type type, Index m, Index n, Index k) {
  const Sizes sizes{static_cast<double>(m), static_cast<double>(n), static_cast<double>(k)};
  return row_of(routine).flops(sizes) * (is_complex(type) ? 4 : 1);
}

}  // namespace tessera
