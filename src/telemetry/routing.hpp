// The counts of where the calls of each routine went.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "common/routines.hpp"

namespace tessera {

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
  std::array<std::array<RoutineTotals, type_count>, routine_table.size()> totals_;
};

}  // namespace tessera
