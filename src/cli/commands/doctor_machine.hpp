// What stands between this machine's hardware and OpenCL: drivers, their registration, and access.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tessera::cli {

enum class Severity : std::uint8_t { ok, note, problem };

struct Diagnosis {
  Severity severity;
  std::string topic;
  std::string subject;
  std::string text;
  std::string fix = {};
};

struct DriverAnswer {
  std::string error;
  std::vector<std::string> platforms = {};
  std::int64_t devices = 0;
};

struct Registration {
  std::string source;  // the .icd file, or a variable
  std::string library;
};

// What the OpenCL loader reads and shows.
struct LoaderView {
  std::string place;
  std::vector<Registration> registered;
  bool answered = false;
  std::vector<std::string> platforms;
  std::vector<std::string> gpu_vendors;  // one for each device that is no CPU
  std::size_t devices = 0;
};

// `probe` loads one driver's library. The system's folders are looked for under `root`, which is
// empty but in tests.
std::vector<Diagnosis> examine_machine(
    const std::string& root, const LoaderView& view,
    const std::function<DriverAnswer(const std::string& library)>& probe);

}  // namespace tessera::cli
