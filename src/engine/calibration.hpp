// Measures a device through its ordinary interface, checking its results on the way.
#pragma once

#include <optional>

#include "core/device.hpp"
#include "core/log.hpp"
#include "plan/cost_model.hpp"

namespace tessera {

struct Calibration {
  CostModel model;       // of the families that work
  bool complete = true;  // false if one failed, which may be a passing fault
  std::string error;     // of the first that failed
};

// Measures one family, or without `family` each that has a chance of being the fastest.
Calibration calibrate(Device& device, Type type, std::optional<Family> family, Index budget,
                      Log log);

// Whether a device is faster in the memory mode that `first` measures than in that of `second`.
bool is_faster(const CostModel& first, const CostModel& second, const DeviceInfo& device,
               Type type);

}  // namespace tessera
