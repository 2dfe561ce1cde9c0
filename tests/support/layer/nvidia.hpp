// The stage in which every device is an NVIDIA GPU. The driver below only holds memory and queues.
#pragma once

#include <CL/cl_icd.h>

#include <map>
#include <memory>
#include <string>

#include "../ptx/ptx.hpp"

namespace layer::nvidia {

// From TEST_LAYER_NVIDIA.
struct Model {
  std::string architecture;
  std::string driver;
};
const Model& model();

inline constexpr size_t local_memory_bytes = 49152;
inline constexpr size_t registers_per_group = 65536;
inline constexpr std::array<size_t, 3> largest_group{1024, 1024, 64};

struct Entry {
  ptx::Kernel code;
  size_t registers = 0;
  size_t static_local_bytes = 0;
};

struct Build {
  std::string options;
  std::string log;
  std::string ptx;  // empty if it failed
  std::map<std::string, Entry> entries;
};

// Through tests/support/nvidia/driver.py, once in a process.
std::shared_ptr<const Build> build_program(const std::string& text, bool is_binary,
                                           const std::string& options);

void add_programs(cl_icd_dispatch& table);

// Ends the process with status 71, so that no fallback can hide what was found.
[[noreturn]] void stop(const std::string& finding);

}  // namespace layer::nvidia
