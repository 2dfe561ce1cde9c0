// The service behind `tessera explain`: what calls would take, here or on a described machine.
//
// The request has an `action`:
//   "predict"   `calls`, each with the fields of a CallShape; `settings` by name; and for a
//               described machine its text as `machine` and the `file` to blame. With `timelines`
//               each device also gets its commands. src/cli/engine_reports.cpp reads the reply.
//   "describe"  `settings`. The reply is this machine's description.
//   "latencies" `type`. The reply has, for each device that the engine has measured, the seconds
//               that a `launch` and a `transfer` take to start.
#pragma once

#include <string>

#include "engine/device_set.hpp"

namespace tessera {

// `started` is the engine's devices, or null.
std::string explain(const std::string& request, DeviceSet* started, const Progress& progress);

}  // namespace tessera
