#include "commands/tune.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "bench/options.hpp"
#include "commands/side_output.hpp"
#include "engine_reports.hpp"
#include "errors.hpp"
#include "terminal/output.hpp"
#include "terminal/progress.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

using Json = nlohmann::ordered_json;
using Texts = std::vector<std::string>;

bool uses_opencl(Engine& engine) {
  return std::ranges::any_of(read_machine(engine.describe()).devices,
                             [](const DeviceInfo& one) { return one.used && !one.is_host(); });
}

// Unless devices are named, a search takes those that the library would use or else all, and the
// other actions take all.
Engine open_engine(SettingValues values, bool searches) {
  const bool named = !values["devices"].empty() && lowered(values["devices"]) != "auto";
  // These say nothing about a kernel, and could only refuse the devices.
  values["split"] = values["memory"] = "";
  if (named || searches) {
    Engine engine(to_settings(values));
    if (uses_opencl(engine)) return engine;
    if (named) {
      throw InputError(
          fmt::format("devices is '{}', but only an OpenCL device can be tuned; see "
                      "`tessera devices`",
                      values["devices"]));
    }
  }
  values["devices"] = "all";
  Engine engine(to_settings(values));
  if (uses_opencl(engine)) return engine;
  throw std::runtime_error("there is no OpenCL device to tune; see `tessera devices`");
}

std::string parameters_text(const Json& parameters) {
  Texts words;
  for (const auto& one : parameters.items()) words.push_back(one.key() + '=' + one.value().dump());
  return joined(words, " ");
}

std::string verdict_of(const Json& kernel) {
  const std::string status = kernel.at("status");
  if (status == "none") return "nothing is stored";
  if (status == "removed") return "removed";
  if (kernel.contains("reason")) return status + ": " + kernel.at("reason").get<std::string>();
  const double speedup = kernel.at("speedup");
  std::string verdict = "the default stays";
  if (status == "tuned") {
    verdict = speedup > 1 ? fmt::format("tuned to {:.2f} times the default", speedup)
                          : "tuned, in place of a default that was rejected";
  }
  return fmt::format("{}: {} GFLOP/s at size {}", verdict, format_number(kernel.at("gflops")),
                     kernel.at("size").dump());
}

std::string candidates_text(const Json& candidates, const std::string& indent) {
  std::string rejections;
  std::size_t tried = 0;
  for (const Json& one : candidates) {
    if (one.at("status") != "untried") ++tried;
    if (one.at("status") != "rejected") continue;
    rejections += wrapped(indent + "rejected ", parameters_text(one.at("parameters")) + ": " +
                                                    one.at("reason").get<std::string>());
  }
  return wrapped(indent, fmt::format("{} of {} candidates tried{}", tried, candidates.size(),
                                     tried < candidates.size() ? " within --time-limit" : "")) +
         rejections;
}

std::string report_text(Json kernels) {
  std::stable_sort(kernels.begin(), kernels.end(), [](const Json& one, const Json& other) {
    return one.at("devices") < other.at("devices");
  });
  const std::string indent(4, ' ');
  std::string text;
  Json devices;
  for (const Json& kernel : kernels) {
    if (std::exchange(devices, kernel.at("devices")) != kernel.at("devices")) {
      text += wrapped(
          joined(devices, ", ") + "  ",
          fmt::format("{}, driver {}", kernel.value("name", ""), kernel.value("driver", "")));
    }
    const std::string name =
        joined({kernel.value("family", ""), kernel.value("arithmetic", "")}, " ");
    text += wrapped(name.empty() ? "  " : "  " + name + ": ", verdict_of(kernel));
    if (kernel.contains("parameters"))
      text += wrapped(indent, parameters_text(kernel.at("parameters")));
    if (kernel.contains("candidates")) text += candidates_text(kernel.at("candidates"), indent);
    if (kernel.contains("parameters") || kernel.at("status") == "ignored") {
      text += indent + "in " + printable(kernel.value("file", "")) + '\n';
    }
  }
  return text;
}

}  // namespace

void run_tune(const TuneOptions& options, const SettingValues& flags, bool json) {
  if (options.show && options.reset) throw InputError("give either --show or --reset, not both");
  const bool searches = !options.show && !options.reset;
  Json request{
      {"action", "search"},
      {"types", type_names(parse_types(options.types, {all_types.begin(), all_types.end()}))}};
  if (!searches) request["action"] = options.show ? "show" : "reset";
  if (std::isfinite(options.time_limit)) request["seconds"] = options.time_limit;

  ProgressLine progress;
  Engine engine = open_engine(with_environment(flags), searches);
  progress.follow(engine);
  const std::string reply = private_call(engine, "tune", request.dump());
  progress.clear();

  const Json kernels = Json::parse(reply).at("kernels");
  if (kernels.empty()) {
    throw InputError(
        "the chosen devices have no kernel with parameters for that --type and --kernel; leave "
        "those out to take all");
  }
  print(json ? tidy_json(reply) : report_text(kernels));
  close_engine(engine);
  for (const Json& kernel : kernels) {
    if (kernel.at("status") != "failed") continue;
    throw std::runtime_error(fmt::format("device {}: {}", joined(kernel.at("devices"), ", "),
                                         kernel.value("reason", "")));
  }
}

}  // namespace tessera::cli
