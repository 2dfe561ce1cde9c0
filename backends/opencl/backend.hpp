// What the rest of the library sees of OpenCL. It needs none of OpenCL's headers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/opencl/tuning_store.hpp"
#include "core/device.hpp"
#include "core/log.hpp"
#include "sys/thread_pool.hpp"

namespace tessera::opencl {

struct Platform {
  std::string name;
  std::string vendor;
  std::string version;
  std::string error;  // why it was skipped; empty if it was not
};

struct FoundDevice {
  DeviceInfo info;
  void* handle = nullptr;  // its cl_device_id; null while the drivers are not loaded
};

struct Discovery {
  std::vector<Platform> platforms;
  std::vector<FoundDevice> devices;
  std::string error;  // why there is no platform at all
};

struct Search {
  std::string cache_dir;
  Log log;
  std::optional<double> timeout;
  bool is_asked_for;  // the settings name devices
  // Whether any of these devices would be used.
  std::function<bool(const Discovery&)> wants;
};

// The drivers are tried outside this process, and loaded into it only if a device is wanted. A
// broken driver, platform or device is reported, and never keeps the others from being found.
Discovery discover(const Search& search);

// Loads every driver, untried and on this thread. `before` is given each cl_platform_id.
Discovery ask_loader(const std::function<void(void*)>& before = {});

// What the host lends a device.
struct OpenOptions {
  ThreadPool& pool;
  Affinity affinity;  // of its threads
  std::string cache_dir;
  Log log;
  std::optional<Parameters> parameters = {};  // in place of the stored ones, for every family
  std::optional<double> timeout = {};
  bool afresh = false;    // of the cache it uses only the tuned parameters
  bool on_trial = false;  // if the parameters fail, no others take their place
};

// The same device, with the drivers loaded if they were not.
FoundDevice with_handle(const FoundDevice& found, const OpenOptions& open_options);

// The device once for each memory mode. They share one context and its compiled programs.
std::vector<std::unique_ptr<Device>> open(const FoundDevice& found,
                                          std::span<const MemoryMode> modes,
                                          const OpenOptions& open_options);

// What a device's matrix cores do for a type, and how their self-test last went.
struct MatrixCores {
  Type type;
  std::string_view arithmetic;
  std::string_view self_test;  // "passed", "failed" or "pending"
  std::string reason;          // why it failed
};

// It reads the cache, and opens no device.
std::vector<MatrixCores> matrix_cores_of(const DeviceInfo& device, const std::string& cache_dir,
                                         Log log);

bool have_clblast();

}  // namespace tessera::opencl
