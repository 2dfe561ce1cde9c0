// The drivers that the OpenCL loader will load, and how it is kept from some of them.
#pragma once

#include <string>
#include <vector>

#include "sys/probe.hpp"

namespace tessera::opencl {

struct Registration {
  std::string source;  // the .icd file, or a variable
  std::string library;
};

struct Registry {
  std::string place;  // where the loader looks
  std::vector<Registration> drivers;
};

// By the rules of ocl-icd, and the one variable that Khronos's loader adds. The system's folder is
// looked for under `root`, which is empty but in tests.
Registry read_registry(const std::string& root = "");

// A temporary folder that registers just these drivers, in this order.
class NarrowRegistry {
 public:
  explicit NarrowRegistry(const std::vector<Registration>& drivers);
  NarrowRegistry(const NarrowRegistry&) = delete;
  NarrowRegistry& operator=(const NarrowRegistry&) = delete;
  ~NarrowRegistry();

  // Those that lead a loader there.
  [[nodiscard]] const Variables& variables() const { return variables_; }

 private:
  std::string folder_;
  Variables variables_;
};

}  // namespace tessera::opencl
