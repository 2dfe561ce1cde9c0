// The report of `bench`, for people.
#include <fmt/core.h>

#include <set>

#include "bench.hpp"
#include "text.hpp"

namespace tessera::cli {
namespace {

// The kernels and memory mode on one device, how several shared the work, or a peer's routine.
std::string how_it_ran(const BenchRow& row, const Call& call) {
  if (!row.routine.empty()) {
    if (call.routine == TESSERA_GEMM_BATCHED) return "a loop over " + row.routine;
    if (row.routine == call.blas_name()) return row.routine;
    return fmt::format("{}, as it has no {}", row.routine, call.blas_name());
  }
  if (row.devices.size() > 1) return row.timing.shares();
  std::vector<std::string> parts;
  for (const DeviceWork& work : row.timing.typical().work) {
    for (const auto& [family, tasks] : work.kernels) parts.push_back(family);
    if (work.id != "host") parts.push_back(work.memory);
  }
  return joined(parts, ", ");
}

std::string line(const std::string& columns, const std::string& remark) {
  if (!remark.empty()) return wrapped(columns + "  ", remark);
  return columns.substr(0, columns.find_last_not_of(' ') + 1) + '\n';
}

}  // namespace

std::string bench_heading(const BenchReport& report) {
  std::string text = wrapped(
      "", fmt::format("Calls {}. Every result is checked. A ratio is Tessera's speed over the "
                      "peer's, as the median of the rounds.",
                      report.resident ? "on resident matrices (the peers from the host's memory)"
                                      : "from the host's memory"));
  for (const auto& [name, description] : report.peers) {
    text += wrapped(fmt::format("  {:<9}", name), description);
  }
  for (const DeviceInfo& device : report.devices) {
    text += wrapped(fmt::format("  {:<9}", device.id), device.name);
  }
  return text;
}

std::string bench_table(const BenchResult& result) {
  if (result.rows.empty()) return "";
  std::set<std::string> peers;
  for (const BenchRow& row : result.rows) {
    if (row.contender != "tessera") peers.insert(row.contender);
  }
  constexpr auto layout = "  {:<17}{:>9}{:>9}{:>9}{:>7}";
  std::string header = fmt::format(layout, "", "time", "GFLOP/s", "best", "rounds");
  for (const std::string& peer : peers) header += fmt::format("{:>11}", "vs " + peer);
  std::string text = fmt::format("\n{}, size {}\n", result.call.name(), result.call.size_name());
  text += line(header, "ran as");

  for (const BenchRow& row : result.rows) {
    const Timing& timing = row.timing;
    std::string columns = fmt::format(
        layout, row.contender + " " + row.on, format_seconds(timing.median_seconds()),
        format_number(gflops(result.call.flops(), timing.median_seconds())),
        format_number(gflops(result.call.flops(), timing.best_seconds())), timing.runs.size());
    for (const std::string& peer : peers) {
      const auto ratio = row.speedups.find(peer);
      columns +=
          fmt::format("{:>11}", ratio == row.speedups.end() ? "" : format_number(ratio->second));
    }
    text += line(columns, how_it_ran(row, result.call));
  }
  if (result.scaling) {
    text +=
        fmt::format("  Scaling: {} times {} alone (the fastest), {:.0f}% of the devices' sum.\n",
                    format_number(result.scaling->over_fastest), result.scaling->fastest,
                    100 * result.scaling->of_sum);
  }
  return text;
}

}  // namespace tessera::cli
