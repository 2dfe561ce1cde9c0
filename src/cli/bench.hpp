// The `bench` command: Tessera beside each peer that is present, in one run.
#ifndef TESSERA_CLI_BENCH_HPP
#define TESSERA_CLI_BENCH_HPP

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "measure/options.hpp"
#include "measure/session.hpp"
#include "measure/timing.hpp"
#include "settings.hpp"

namespace tessera::cli {

struct BenchOptions {
  std::string operation;
  MeasureOptions measure;
  std::vector<std::string> peers;  // as typed; empty for all that are present
  bool resident = false;
};

void run_bench(const BenchOptions& options, const SettingValues& flags);

struct BenchRow {
  std::string contender;  // "tessera", or a peer's name
  std::string on;         // a device's id, "default" or "together"
  std::vector<std::string> devices;
  Timing timing;
  std::map<std::string, double> speedups;  // Tessera's over each peer
};

// Several named devices together, against each of them alone.
struct Scaling {
  std::string fastest;
  double over_fastest = 0;
  double of_sum = 0;
};

struct BenchResult {
  Type type = Type::f32;
  Shape shape;
  std::vector<BenchRow> rows;
  std::optional<Scaling> scaling;
};

struct BenchReport {
  bool resident = false;
  std::map<std::string, std::string> peers;  // descriptions by name
  std::vector<DeviceInfo> devices;
  std::vector<BenchResult> results;
};

std::string bench_heading(const BenchReport& report);
std::string bench_table(const BenchResult& result);
std::string bench_json(const BenchReport& report, const Notes& notes);

}  // namespace tessera::cli

#endif
