// Reads traces, and merges them so that their processes stay apart.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine_reports.hpp"

namespace tessera::cli {

struct TracedCommand {
  std::int64_t start = 0;  // in microseconds of Unix time
  std::int64_t end = 0;
  double amount = 0;  // flops or bytes
  bool panel = false;
  bool failed = false;
};

struct TracedDevice {
  std::string id;
  std::string name;
  std::array<std::vector<TracedCommand>, lane_names.size()> lanes = {};  // each by its start
};

struct TracedProcess {
  std::string host;
  std::optional<std::int64_t> rank;
  std::int64_t pid = 0;  // as it was on its host
  std::vector<TracedDevice> devices;
};

class Traces {
 public:
  // Without `merges` it does not keep the events' text.
  explicit Traces(bool merges) : merges_(merges) {}

  // Throws InputError. The file may itself be a merged one.
  void read(const std::string& path);

  [[nodiscard]] const std::vector<TracedProcess>& processes() const { return processes_; }
  [[nodiscard]] std::int64_t dropped_events() const { return dropped_; }

  // The parts of the merged file.
  [[nodiscard]] std::string opening() const;
  [[nodiscard]] const std::string& events() const { return events_; }
  static std::string closing();

 private:
  class Reader;

  bool merges_;
  std::vector<TracedProcess> processes_;
  std::set<std::int64_t> pids_;  // in the merged file
  std::int64_t dropped_ = 0;
  std::string events_;
};

}  // namespace tessera::cli
