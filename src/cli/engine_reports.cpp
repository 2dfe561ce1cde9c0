#include "engine_reports.hpp"

#include <algorithm>
#include <memory>

#include "common/private_api.h"
#include "common/report_json.hpp"

namespace tessera::cli {
namespace {

using Json = nlohmann::ordered_json;

// total += sign * part for every number in two objects, which are flat but for tables of counts.
void add_numbers(Json& total, const Json& part, std::int64_t sign) {
  const Json leaves = part.flatten();
  for (const auto& [path, value] : leaves.items()) {
    if (!value.is_number()) continue;
    Json& sum = total[Json::json_pointer(path)];
    if (sum.is_null()) sum = 0;
    if (path == "/peak_bytes") {
      sum = std::max(sum.get<std::int64_t>(), value.get<std::int64_t>());
    } else if (sum.is_number_float() || value.is_number_float()) {
      sum = sum.get<double>() + static_cast<double>(sign) * value.get<double>();
    } else {
      sum = sum.get<std::int64_t>() + sign * value.get<std::int64_t>();
    }
  }
}

std::string dump(const Json& document) { return document.dump(2, ' ', true) + '\n'; }

}  // namespace

std::string private_call(const Engine& engine, const char* service, const std::string& request) {
  char* text = nullptr;
  detail::check(
      tessera_private_call(TESSERA_VERSION, engine.handle(), service, request.c_str(), &text));
  return std::unique_ptr<char, decltype(&tessera_free)>(text, tessera_free).get();
}

Predictions read_predictions(const std::string& reply) { return Json::parse(reply); }

void add_latencies(const Engine& engine, tessera_type type, std::vector<DeviceWork>& work) {
  const Json reply = Json::parse(
      private_call(engine, "explain", Json{{"action", "latencies"}, {"type", type}}.dump()));
  for (DeviceWork& device : work) {
    if (!reply.contains(device.id)) continue;
    read_field(reply.at(device.id), "launch", device.launch_latency);
    read_field(reply.at(device.id), "transfer", device.transfer_latency);
  }
}

Machine read_machine(const std::string& description) { return Json::parse(description); }

std::vector<DeviceWork> work_between(const std::string& earlier, const std::string& later) {
  const Json before = Json::parse(earlier);
  Json after = Json::parse(later);
  std::vector<DeviceWork> busy;
  for (Json& device : after.at("devices")) {
    for (const Json& old : before.at("devices")) {
      if (old.at("id") == device.at("id")) add_numbers(device, old, -1);
    }
    DeviceWork work = device;
    std::erase_if(work.kernels, [](const auto& family) { return family.second == 0; });
    if (work.tasks > 0 || work.failures > 0 || work.map_seconds > 0) busy.push_back(work);
  }
  return busy;
}

std::string merged_stats(const std::vector<std::string>& documents) {
  Json total{{"version", 1}, {"calls", 0}, {"offloaded", 0}, {"routines", Json::object()}};
  Json devices = Json::array();
  for (const std::string& text : documents) {
    Json part = Json::parse(text);
    for (const Json& device : part.at("devices")) {
      if (device.at("memory") == "undecided") continue;
      const auto same = std::find_if(devices.begin(), devices.end(), [&](const Json& other) {
        return other.at("id") == device.at("id") && other.at("memory") == device.at("memory");
      });
      if (same == devices.end()) {
        devices.push_back(device);
      } else {
        add_numbers(*same, device, 1);
      }
    }
    part.erase("devices");
    part.erase("version");
    add_numbers(total, part, 1);
  }
  total["devices"] = devices;
  return dump(total);
}

std::string tidy_json(const std::string& document) { return dump(Json::parse(document)); }

}  // namespace tessera::cli
