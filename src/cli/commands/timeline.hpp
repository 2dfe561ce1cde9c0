// The `timeline` command: sums up, draws and merges traces.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "commands/bottleneck.hpp"

namespace tessera::cli {

struct TimelineOptions {
  std::vector<std::string> traces;
  std::string output;
  std::string plot;
};

void run_timeline(const TimelineOptions& options, bool json);

struct TimelineDevice {
  std::string host;
  std::optional<std::int64_t> rank;
  std::int64_t pid = 0;
  DeviceWork work;
  Track track;
};

struct TimelineReport {
  std::size_t processes = 0;
  std::int64_t dropped_events = 0;
  double seconds = 0;         // from the first command's start to the last one's end
  double active_seconds = 0;  // in calls, of the process that spent most there
  std::vector<TimelineDevice> devices;
  Bottleneck bottleneck;
};

std::string timeline_json(const TimelineReport& report);

}  // namespace tessera::cli
