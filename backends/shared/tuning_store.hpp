// What `tessera tune` has found, on disk. It took the user's time, so unlike a cache entry it is
// never dropped in silence.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/device.hpp"

namespace tessera {

using Parameters = std::map<std::string, Index>;

struct Tuned {
  Parameters parameters;  // empty if the default won, so that a later release's default applies
  Index size = 0;         // of the cubes that were timed
  double gflops = 0;
  double speedup = 1;  // over the default
};

struct TuningEntry {
  enum class State : std::uint8_t { absent, sound, damaged, newer };

  State state = State::absent;
  std::string problem;  // of one that is damaged or newer
  Tuned tuned;
};

// The file of one kernel on one kind of device under one driver. Each kernel has its own, so that
// concurrent searches cannot lose each other's results.
class TuningFile {
 public:
  // With an empty `cache_dir` there is no entry, and none can be saved.
  TuningFile(const std::string& cache_dir, const DeviceInfo& device, Family family,
             const std::string& arithmetic);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] TuningEntry load() const;

  // These three throw if they cannot write, or if the entry is of a newer format.
  void prepare() const;
  void save(const Tuned& tuned) const;
  // False if there was none.
  [[nodiscard]] bool remove() const;

 private:
  void refuse_newer() const;

  std::map<std::string, std::string> subject_;
  std::string folder_;
  std::string path_;
};

struct Tunable {
  Family family;
  std::string arithmetic;
  Type type;                           // one that is computed in that arithmetic
  std::size_t rank;                    // 0 for the family that is likeliest to do the type's work
  std::vector<Parameters> candidates;  // the default first
  TuningFile file;

  // Parameters that are none of the candidates count as damage.
  [[nodiscard]] TuningEntry stored() const;
};

}  // namespace tessera
