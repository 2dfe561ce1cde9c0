// Cost models on disk, so that a device is measured once for each driver.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/device.hpp"
#include "core/files.hpp"
#include "runtime/cost_model.hpp"

namespace tessera {

// Not thread-safe.
class CalibrationCache {
 public:
  CalibrationCache(const std::string& cache_dir, Log log)
      : folder_(cache_dir, "calibration", "json", log) {}

  // Like devices have the same key, and so start from the same model.
  static std::string key_of(const Device& device, Type type, std::optional<Family> family);

  // Nothing if the entry is missing, damaged, or holds values that no device has.
  std::optional<CostModel> load(const std::string& key, const std::vector<Family>& allowed);
  void store(const std::string& key, const CostModel& model);
  // Keeps what completions have shown of a model that was loaded or stored, if that is much.
  void correct(const std::string& key, double correction);

 private:
  CacheFolder folder_;
  std::map<std::string, CostModel> known_;  // also serves like devices when the disk cannot
};

}  // namespace tessera
