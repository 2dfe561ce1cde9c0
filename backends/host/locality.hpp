// Where on the host a GPU is plugged in, by hwloc.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/device.hpp"
#include "sys/threads.hpp"

namespace tessera::host {

// The NUMA node of a PCIe root.
struct NumaNode {
  int node = 0;   // as the system numbers it
  int cores = 0;  // of those that this process may use
  // Keeps the calling thread on these cores, and has the pages that it touches first come from that
  // node.
  Affinity affinity;
};

// One for each device. It has none where its place is not known, is as near to one node as to any,
// or has no core that this process may use.
std::vector<std::optional<NumaNode>> numa_nodes_of(std::span<const DeviceInfo> devices);

}  // namespace tessera::host
