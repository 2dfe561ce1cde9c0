#include "engine_reports.hpp"

#include <tessera/private.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

namespace tessera::cli {
namespace {

using Json = nlohmann::ordered_json;

// A missing key and a null both read as the type's zero.
template <class T>
void read(const Json& object, const char* key, T& field) {
  if (object.contains(key) && !object.at(key).is_null()) object.at(key).get_to(field);
}

DeviceInfo read_device(const Json& entry) {
  DeviceInfo device;
  read(entry, "id", device.id);
  read(entry, "name", device.name);
  read(entry, "vendor", device.vendor);
  read(entry, "driver", device.driver);
  read(entry, "kind", device.kind);
  read(entry, "svm", device.svm);
  read(entry, "reason", device.reason);
  read(entry, "pci", device.pci);
  read(entry, "numa_node", device.numa_node);
  read(entry, "compute_units", device.compute_units);
  read(entry, "memory_bytes", device.memory_bytes);
  read(entry, "max_allocation_bytes", device.max_allocation_bytes);
  read(entry, "fp16", device.fp16);
  read(entry, "fp64", device.fp64);
  read(entry, "shares_host_memory", device.shares_host_memory);
  read(entry, "used", device.used);
  for (const Json& type : entry.value("matrix_cores", Json::array())) {
    MatrixCores& cores = device.matrix_cores.emplace_back();
    read(type, "type", cores.type);
    read(type, "arithmetic", cores.arithmetic);
    read(type, "self_test", cores.self_test);
    read(type, "reason", cores.reason);
    read(type, "emulated", cores.emulated);
  }
  return device;
}

DeviceWork read_work(const Json& entry) {
  DeviceWork work;
  read(entry, "id", work.id);
  read(entry, "memory", work.memory);
  read(entry, "svm", work.svm);
  read(entry, "tasks", work.tasks);
  read(entry, "failures", work.failures);
  read(entry, "bytes_in", work.bytes_in);
  read(entry, "bytes_out", work.bytes_out);
  read(entry, "flops", work.flops);
  read(entry, "busy_seconds", work.busy_seconds);
  read(entry, "kernel_seconds", work.kernel_seconds);
  read(entry, "upload_seconds", work.upload_seconds);
  read(entry, "download_seconds", work.download_seconds);
  read(entry, "map_seconds", work.map_seconds);
  read(entry, "kernels", work.kernels);
  read(entry, "launch_latency", work.launch_latency);
  read(entry, "transfer_latency", work.transfer_latency);
  std::erase_if(work.kernels, [](const auto& family) { return family.second == 0; });
  return work;
}

Prediction read_prediction(const Json& entry) {
  Prediction prediction;
  read(entry, "seconds", prediction.seconds);
  read(entry, "splits_k", prediction.splits_k);
  read(entry, "too_small", prediction.too_small);
  read(entry, "tile", prediction.tile);
  for (const Json& work : entry.at("work")) {
    PredictedWork& device = prediction.devices.emplace_back();
    device.work = read_work(work);
    read(work, "name", device.name);
    read(work, "box", device.box);
    read(work, "tile", device.tile);
    for (std::size_t lane = 0; work.contains("lanes") && lane < lane_names.size(); ++lane) {
      for (const Json& one : work.at("lanes").at(lane))
        device.lanes[lane].push_back({one.at(0), one.at(1), one.at(2)});
    }
  }
  return prediction;
}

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

Predictions read_predictions(const std::string& reply) {
  const Json document = Json::parse(reply);
  Predictions all;
  read(document, "name", all.name);
  read(document, "source", all.source);
  read(document, "memory_bytes", all.memory_bytes);
  for (const Json& entry : document.at("results")) {
    Explanation& result = all.results.emplace_back();
    result.predicted = read_prediction(entry.at("predicted"));
    result.host = read_prediction(entry.at("host"));
    if (!entry.contains("copy")) continue;
    result.copy = read_prediction(entry.at("copy"));
    result.svm = read_prediction(entry.at("svm"));
  }
  return all;
}

void add_latencies(const Engine& engine, tessera_type type, std::vector<DeviceWork>& work) {
  const Json reply = Json::parse(
      private_call(engine, "explain", Json{{"action", "latencies"}, {"type", type}}.dump()));
  for (DeviceWork& device : work) {
    if (!reply.contains(device.id)) continue;
    read(reply.at(device.id), "launch", device.launch_latency);
    read(reply.at(device.id), "transfer", device.transfer_latency);
  }
}

Machine read_machine(const std::string& description) {
  const Json document = Json::parse(description);
  Machine machine;
  read(document, "opencl_error", machine.opencl_error);
  for (const Json& entry : document.at("platforms")) {
    PlatformInfo& platform = machine.platforms.emplace_back();
    read(entry, "index", platform.index);
    read(entry, "name", platform.name);
    read(entry, "vendor", platform.vendor);
    read(entry, "version", platform.version);
    read(entry, "error", platform.error);
  }
  for (const Json& entry : document.at("devices")) machine.devices.push_back(read_device(entry));
  return machine;
}

std::vector<DeviceWork> work_between(const std::string& earlier, const std::string& later) {
  const Json before = Json::parse(earlier);
  Json after = Json::parse(later);
  std::vector<DeviceWork> busy;
  for (Json& device : after.at("devices")) {
    for (const Json& old : before.at("devices")) {
      if (old.at("id") == device.at("id")) add_numbers(device, old, -1);
    }
    const DeviceWork work = read_work(device);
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
