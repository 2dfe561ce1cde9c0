#include "bench/energy.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "common/cgroups.hpp"
#include "system.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

using Reading = std::optional<std::uint64_t>;

// RAPL moves every millisecond. NVML, and the sensors behind hwmon, may take a tenth of a second.
constexpr double rapl_seconds = 0.01;
constexpr double sensor_seconds = 0.2;
// No package draws more, so a counter cannot have gone round twice in less time than this allows.
constexpr double most_watts = 1000;

std::string line_in(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool add_file(EnergyCounters& counters, const std::string& name, const std::string& path,
              double least_seconds, std::uint64_t range = 0) {
  if (!number_in_file(path)) {
    counters.refused.push_back(path);
    return false;
  }
  counters.readable.push_back(
      {name, [path] { return number_in_file(path); }, least_seconds, range});
  return true;
}

// A package includes its `core` and `uncore` but not its `dram`, `psys` includes them all, and
// `intel-rapl-mmio` repeats the packages. Returns whether the processors are covered.
bool add_rapl(const std::string& root, EnergyCounters& counters) {
  const std::vector<std::string> zones = paths_like(root + "/sys/class/powercap/intel-rapl:*");
  const bool has_packages = std::ranges::any_of(zones, [](const std::string& zone) {
    return line_in(zone + "/name").starts_with("package");
  });
  bool any = false;
  for (const std::string& zone : zones) {
    const std::string name = line_in(zone + "/name");
    if (has_packages ? !name.starts_with("package") && name != "dram" : name != "psys") continue;
    any |= add_file(counters, fmt::format("{} ({})", name, last_part(zone)), zone + "/energy_uj",
                    rapl_seconds, number_in_file(zone + "/max_energy_range_uj").value_or(0));
  }
  return any;
}

// A chip's first input is the widest, such as a GPU that holds a package. AMD's drivers offer
// RAPL's own counters, for each core and each socket. Intel's offers each tile again as a chip.
void add_hwmon(const std::string& root, bool has_processors, EnergyCounters& counters) {
  for (const std::string& chip : paths_like(root + "/sys/class/hwmon/hwmon*")) {
    const std::string driver = line_in(chip + "/name");
    const bool is_rapl = driver == "amd_energy" || driver == "zenergy";
    if ((is_rapl && has_processors) || driver.starts_with("i915_gt")) continue;
    for (const std::string& input :
         paths_like(chip + (is_rapl ? "/energy*_input" : "/energy[0-9]_input"))) {
      const std::string label = line_in(input.substr(0, input.rfind('_')) + "_label");
      if (is_rapl && !label.starts_with("Esocket")) continue;
      add_file(counters, fmt::format("{} ({})", is_rapl ? label : driver, last_part(chip)), input,
               is_rapl ? rapl_seconds : sensor_seconds);
      if (!is_rapl) break;
    }
  }
}

// The library stays loaded and initialised until the process ends.
void add_nvml(EnergyCounters& counters) {
  void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return;
  const auto find = [&]<class Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  int (*start)() = nullptr;
  int (*count_gpus)(unsigned*) = nullptr;
  int (*gpu_at)(unsigned, void**) = nullptr;
  int (*total_millijoules)(void*, unsigned long long*) = nullptr;
  unsigned count = 0;
  if (!find("nvmlInit_v2", start) || !find("nvmlDeviceGetCount_v2", count_gpus) ||
      !find("nvmlDeviceGetHandleByIndex_v2", gpu_at) ||
      !find("nvmlDeviceGetTotalEnergyConsumption", total_millijoules) || start() != 0 ||
      count_gpus(&count) != 0) {
    return;
  }
  for (unsigned index = 0; index < count; ++index) {
    void* gpu = nullptr;
    if (gpu_at(index, &gpu) != 0) continue;
    const auto read = [gpu, total_millijoules] {
      unsigned long long total = 0;
      return total_millijoules(gpu, &total) == 0 ? Reading(total * 1000) : std::nullopt;
    };
    // GPUs before Volta tell only their power, from which energy could merely be estimated.
    if (read())
      counters.readable.push_back({fmt::format("GPU {} (NVML)", index), read, sensor_seconds});
  }
}

std::vector<Reading> read_counters() {
  return each_of(energy_counters().readable, [](const auto& one) { return one.microjoules(); });
}

}  // namespace

const EnergyCounters& energy_counters() {
  static const EnergyCounters counters = [] {
    const std::string root = environment("TESSERA_ENERGY_ROOT");
    EnergyCounters found;
    add_hwmon(root, add_rapl(root, found), found);
    add_nvml(found);
    return found;
  }();
  return counters;
}

Gauge::Gauge() : first_(read_counters()) {}

void Gauge::stop(Run& run) const {
  run.seconds = watch_.seconds();
  const std::vector<Reading> last = read_counters();
  for (std::size_t i = 0; i < last.size(); ++i) {
    const EnergyCounter& counter = energy_counters().readable[i];
    if (!first_[i] || !last[i] || run.seconds < counter.least_seconds) continue;
    const auto range = static_cast<double>(counter.range);
    if (range > 0 && run.seconds * most_watts * 1e6 > range) continue;
    const double used = *last[i] >= *first_[i] ? static_cast<double>(*last[i] - *first_[i])
                                               : range - static_cast<double>(*first_[i] - *last[i]);
    // One that stands still, as in a virtual machine, or that was reset, has read nothing.
    const bool reset = *last[i] < *first_[i] && used > run.seconds * most_watts * 1e6;
    if (used > 0 && !reset) run.joules[counter.name] = used * 1e-6;
  }
}

}  // namespace tessera::cli
