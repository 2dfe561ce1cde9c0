// What an engine tells of itself: JSON documents, and metrics.
#pragma once

#include <string>
#include <vector>

#include "engine/device_set.hpp"
#include "telemetry/metrics.hpp"
#include "telemetry/routing.hpp"

namespace tessera {

std::string devices_json(const Discovery& discovery, const std::vector<DeviceInfo>& found,
                         const NumaNodes& numa_nodes, const Selection& selection,
                         const Configuration& configuration);

// `device_set` is null if no call has needed the devices.
std::string stats_json(const CallTotals& calls, const DeviceTotals& host,
                       const DeviceSet* device_set, const Configuration& configuration);

// The same, and what is under way.
void add_metrics(Sample& sample, const CallTotals& calls, const BatchTotals& batches,
                 const DeviceTotals& host, const DeviceSet* device_set,
                 const Configuration& configuration);

std::string batcher_json(const BatchCounts& counts);
std::string kernel_json(const std::vector<std::string>& parameters);

struct MatrixReport {
  Matrix shape;
  std::vector<std::string> devices;
  Index edge = 0;
  Index tiles = 0;
  std::vector<Index> current = {};  // tiles on each device, and last at home
  Placement placement = Placement::automatic;
};

std::string matrix_json(const MatrixReport& report);

}  // namespace tessera
