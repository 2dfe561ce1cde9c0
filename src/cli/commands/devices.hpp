// The `devices` command: every platform and device, what each can do, and whether it is used.
#pragma once

#include <tessera/tessera.hpp>

#include <string>

#include "engine_reports.hpp"

namespace tessera::cli {

void run_devices(const Settings& settings, bool json);

std::string device_listing(const Machine& machine);

}  // namespace tessera::cli
