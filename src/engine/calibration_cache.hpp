// Cost models on disk, so that a device is measured once for each driver.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/device.hpp"
#include "plan/cost_model.hpp"
#include "sys/files.hpp"

namespace tessera {

// Not thread-safe.
class CalibrationCache {
 public:
  CalibrationCache(const std::string& cache_dir, Log log)
      : folder_(cache_dir, "calibration", "json", log) {}

  // Like devices have the same key, and so start from the same model.
  static std::string key_of(const Device& device, Type type, std::optional<Family> family,
                            Index budget);
  // What a measurement may take of a budget. It has few values, so that there are few entries.
  static Index measuring_budget(Index budget);

  // Nothing if the entry is missing, damaged, or holds values that no device has.
  std::optional<CostModel> load(const std::string& key, const std::vector<Family>& allowed);
  // Where a family failed the entry lasts for a day, since the fault may pass.
  void store(const std::string& key, const CostModel& model, bool complete);
  // Keeps what completions have shown of a model that was loaded or stored, if that is much.
  void correct(const std::string& key, double correction);

 private:
  struct Entry {
    CostModel model;
    std::int64_t expires = 0;  // in seconds of Unix time; 0 for never
  };

  void write(const std::string& key, const Entry& entry);

  CacheFolder folder_;
  std::map<std::string, Entry> known_;  // also serves like devices when the disk cannot
};

}  // namespace tessera
