// The engine's two JSON documents.
#pragma once

#include <string>
#include <vector>

#include "api/fleet.hpp"
#include "api/routing.hpp"

namespace tessera {

std::string devices_json(const opencl::Discovery& discovery, const std::vector<DeviceInfo>& found,
                         const Selection& selection);

// `fleet` is null if no call has needed the devices.
std::string stats_json(const CallTotals& calls, const DeviceTotals& host, const Fleet* fleet,
                       const Configuration& configuration);

}  // namespace tessera
