// The routines by name, and the counts of where their calls went.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/types.hpp"

namespace tessera {

// In the order of the C interface's tessera_routine, which ends with trtrs.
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
inline constexpr std::array<std::string_view, 21> routine_names{
    "gemm",  "gemmt", "symm", "hemm",         "syrk",       "herk",       "syr2k",
    "her2k", "trmm",  "trsm", "gemm_batched", "potrf",      "potrs",      "posv",
    "getrf", "getrs", "gesv", "trtrs",        "gesv_mixed", "posv_mixed", "elementwise"};

// Such as "zherk".
inline std::string name_of(Routine routine, Type type) {
  return "sdczhb"[static_cast<std::size_t>(type)] +
         std::string(routine_names[static_cast<std::size_t>(routine)]);
}

// All but the first are reasons why a call stayed on the host.
enum class Route : std::uint8_t {
  offloaded,
  trivial,
  small,
  no_device,
  forked,
  host_faster,
  failed,
  floating_point
};
inline constexpr std::array<std::string_view, 8> route_names{
    "offloaded", "trivial",     "small",  "no_device",
    "forked",    "host_faster", "failed", "floating_point"};

struct RoutineTotals {
  std::array<std::atomic<Index>, route_names.size()> calls{};
  std::atomic<double> kept_flops{0};
  std::atomic<double> offloaded_flops{0};
};

class CallTotals {
 public:
  void record(Routine routine, Type type, Route route, double flops) {
    RoutineTotals& totals =
        totals_[static_cast<std::size_t>(routine)][static_cast<std::size_t>(type)];
    totals.calls[static_cast<std::size_t>(route)].fetch_add(1, std::memory_order_relaxed);
    (route == Route::offloaded ? totals.offloaded_flops : totals.kept_flops)
        .fetch_add(flops, std::memory_order_relaxed);
  }
  [[nodiscard]] const RoutineTotals& of(Routine routine, Type type) const {
    return totals_[static_cast<std::size_t>(routine)][static_cast<std::size_t>(type)];
  }

 private:
  std::array<std::array<RoutineTotals, type_count>, routine_names.size()> totals_;
};

}  // namespace tessera
