// Joules from the machine's own counters: RAPL, hwmon and NVML. Nothing is ever estimated.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bench/run.hpp"

namespace tessera::cli {

struct EnergyCounter {
  std::string name;
  std::function<std::optional<std::uint64_t>()> microjoules;
  double least_seconds = 0;  // of a run, below which it has moved in too few steps
  std::uint64_t range = 0;   // at which it starts again from 0; 0 if it does not
};

// No counter covers a part of another.
struct EnergyCounters {
  std::vector<EnergyCounter> readable;
  std::vector<std::string> refused;  // the files that this user may not read
};

// Found once. For tests, TESSERA_ENERGY_ROOT names a folder that stands for `/`.
const EnergyCounters& energy_counters();

// Times a run, and reads the counters just outside of that time.
class Gauge {
 public:
  Gauge();
  void stop(Run& run) const;

 private:
  std::vector<std::optional<std::uint64_t>> first_;
  Stopwatch watch_;
};

}  // namespace tessera::cli
