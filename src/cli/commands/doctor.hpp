// The `doctor` command: tests every device, and names the fix for what is wrong or missing.
#pragma once

#include "settings.hpp"

namespace tessera::cli {

struct DoctorOptions {
  double time_limit = 120;  // in seconds, for each step
};

// Prints the report, and then throws if it holds a problem.
void run_doctor(const DoctorOptions& options, const SettingValues& flags, bool json);

}  // namespace tessera::cli
