// The `tune` command: finds, shows or removes the kernel parameters of this machine's devices.
#pragma once

#include <string>
#include <vector>

#include "settings.hpp"

namespace tessera::cli {

struct TuneOptions {
  std::vector<std::string> types = {"all"};  // as given
  double time_limit = 120;                   // in seconds; infinite for none
  bool show = false;
  bool reset = false;
};

void run_tune(const TuneOptions& options, const SettingValues& flags, bool json);

}  // namespace tessera::cli
