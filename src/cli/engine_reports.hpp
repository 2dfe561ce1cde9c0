// The JSON that an engine gives about its devices and its work, read into plain structs.
#pragma once

#include <tessera/tessera.hpp>

#include <string>
#include <vector>

#include "common/reports.hpp"

namespace tessera::cli {

using namespace report;  // NOLINT(google-build-using-namespace): they are all for the commands.

// One device on a timeline.
struct Track {
  std::string label;
  std::string name;
  Lanes lanes = {};
  std::string host = {};  // if there are several
};

// A service of common/private_api.h. Throws Error.
std::string private_call(const Engine& engine, const char* service, const std::string& request);

Predictions read_predictions(const std::string& reply);

// From the engine's calibration for that type.
void add_latencies(const Engine& engine, tessera_type type, std::vector<DeviceWork>& work);

Machine read_machine(const std::string& description);

// Lists only the devices that did anything.
std::vector<DeviceWork> work_between(const std::string& earlier, const std::string& later);

// The statistics of several engines as one document, with an entry per device and memory mode.
std::string merged_stats(const std::vector<std::string>& documents);

// Indented and in ASCII, so that no name can reach a terminal as a control character.
std::string tidy_json(const std::string& document);

}  // namespace tessera::cli
