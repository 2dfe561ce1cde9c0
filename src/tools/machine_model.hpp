// The devices that a prediction reckons with, measured here or described in a file.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "plan/cost_model.hpp"
#include "plan/tiling.hpp"

namespace tessera {

// One device, in one memory mode and for one type.
struct DeviceModel {
  DeviceInfo info;
  MemoryMode mode = MemoryMode::host;
  CostModel model;
  Index budget = 0;
  double weight = 1;
  const Device* real = nullptr;  // knows the forms of its tiles; null for a described one

  std::size_t link = 0;         // devices with the same number share it
  double link_rate = INFINITY;  // bytes a second, each way

  [[nodiscard]] bool is_host() const { return info.is_host(); }
  // As the SVM backend chooses it.
  [[nodiscard]] SvmLevel svm_in_use() const {
    if (mode != MemoryMode::svm) return SvmLevel::none;
    return info.shares_host_memory ? info.svm : SvmLevel::coarse;
  }
};

struct MachineModel {
  DeviceModel host;                  // does panels and small calls, whether or not it is a member
  std::vector<DeviceModel> members;  // the chosen devices that have the type
  double copy_rate = INFINITY;       // bytes a second that the host's threads copy, all together
  bool host_starves_gpus = false;
};

}  // namespace tessera
