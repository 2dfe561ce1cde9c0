#include "backends/opencl/registry.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/error.hpp"
#include "core/settings.hpp"
#include "sys/files.hpp"

namespace tessera::opencl {
namespace {

constexpr const char* listed_drivers = "OCL_ICD_FILENAMES";

// The line is taken as the loader reads it, with any blanks. It is empty if it cannot be read.
Registration registered_in(const std::string& file) {
  std::string line(4096, '\0');
  std::error_code ignored;
  if (std::filesystem::is_regular_file(file, ignored))
    std::ifstream(file).getline(line.data(), std::ssize(line));
  return {file, line.substr(0, line.find('\0'))};
}

}  // namespace

Registry read_registry(const std::string& root) {
  std::string usual(environment("OPENCL_VENDOR_PATH"));
  if (usual.empty()) usual = root + "/etc/OpenCL/vendors";
  const std::string named(environment("OCL_ICD_VENDORS"));
  Registry registry{named.empty() ? usual : named, {}};
  std::error_code error;
  if (std::filesystem::is_directory(registry.place, error)) {
    for (const std::string& name : names_in(registry.place)) {
      const std::filesystem::path file = std::filesystem::path(registry.place) / name;
      if (file.extension() == ".icd") registry.drivers.push_back(registered_in(file));
    }
    std::ranges::sort(registry.drivers, {}, &Registration::source);
  } else if (named.ends_with(".icd")) {
    const std::string beside = usual + '/' + named;
    const bool is_beside =
        named.find('/') == std::string::npos && std::filesystem::is_regular_file(beside, error);
    registry.drivers.push_back(registered_in(is_beside ? beside : named));
  } else if (named.find(".so") != std::string::npos) {
    registry.drivers.push_back({"OCL_ICD_VENDORS", named});
  }
  std::istringstream list{std::string(environment(listed_drivers))};
  for (std::string library; std::getline(list, library, ':');) {
    if (!library.empty()) registry.drivers.push_back({listed_drivers, library});
  }
  return registry;
}

NarrowRegistry::NarrowRegistry(const std::vector<Registration>& drivers) {
  std::error_code ignored;
  for (const std::filesystem::path& place :
       {std::filesystem::temp_directory_path(ignored), {"/dev/shm"}}) {
    std::string name = place / "tessera-drivers-XXXXXX";
    if (folder_.empty() && !place.empty() && mkdtemp(name.data()) != nullptr) folder_ = name;
  }
  if (folder_.empty())
    throw Failure(Fault::device, "there is no temporary folder to register the sound drivers in");
  variables_ = {{"OCL_ICD_VENDORS", folder_}, {listed_drivers, ""}};
  try {
    for (std::size_t index = 0; index < drivers.size(); ++index) {
      const auto& [source, library] = drivers[index];
      if (source == listed_drivers) {
        std::string& list = variables_[listed_drivers];
        list += (list.empty() ? "" : ":") + library;
      } else {
        write_whole_file(fmt::format("{}/{:04}.icd", folder_, index), library + '\n', 0600);
      }
    }
  } catch (...) {
    std::filesystem::remove_all(folder_, ignored);
    throw;
  }
}

NarrowRegistry::~NarrowRegistry() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace tessera::opencl
