// What a trial of the drivers has shown, and how that is remembered.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/opencl/backend.hpp"
#include "backends/opencl/driver_scope.hpp"
#include "backends/opencl/registry.hpp"
#include "core/json.hpp"
#include "sys/files.hpp"

namespace tessera::opencl {

struct Verdict {
  Discovery listing;  // without handles
  Habits habits;
  std::vector<std::string> read_variables;  // by the loader, its layers and the drivers

  // These are added by the process that has asked.
  bool is_draft = false;  // the trial was ended before it compiled, since no device was wanted
  std::string circumstances = {};
  std::vector<std::string> warnings = {};
  std::vector<Platform> left_out = {};                  // named by their libraries
  std::optional<std::vector<Registration>> sound = {};  // the other drivers, if there are such
};

// The first three members, for the way from the probe.
SortedJson json_of(Verdict verdict);
Verdict verdict_from(const SortedJson& document);

// A driver's words need not be UTF-8.
std::string line_of(const SortedJson& document);

// A checksum of all that the verdict depends on, as it is now: the drivers' files and variables,
// the limits, the devices that are present, and the boot.
std::string circumstances_of(const Verdict& verdict);

// No entry can hide a device: one says that a trial may be left out before the drivers are loaded
// and asked again, or that a trial may be shorter.
class VerdictCache {
 public:
  VerdictCache(const std::string& cache_dir, Log log);

  // Only of trials in which nothing went wrong.
  [[nodiscard]] std::optional<Verdict> find() const;
  void store(const Verdict& verdict) const;
  void forget() const;

  // Whether that driver has hung in the last minutes, with everything as it is now.
  [[nodiscard]] bool has_hung(const std::string& library) const;
  void note_hang(const std::string& library) const;

 private:
  [[nodiscard]] SortedJson entries() const;
  void put_first(SortedJson entry) const;
  void write(const SortedJson& entries) const;

  CacheFolder folder_;
  std::string key_;
};

}  // namespace tessera::opencl
