// This process's totals, kept in the folder that `tessera run` names in TESSERA_RUN_FOLDER.
//
// They are saved as the work goes on, since a process that is interrupted, or a worker that leaves
// by _exit, runs no exit handlers. The file is NAME.part until the process exits, then NAME.json.
#pragma once

#include <array>
#include <atomic>
#include <climits>
#include <cstdint>

#include "library.hpp"

namespace tessera::blas {

// Null outside `tessera run`.
const char* run_folder();

// Failures are silent: a daemon may outlive the folder.
class Totals {
 public:
  // Does nothing outside `tessera run`, and then neither does the rest.
  void start(const Library& library, tessera_engine* engine);
  void save_if_due();
  void finish();
  // In a forked child, which must leave its parent's file alone.
  void forget();

 private:
  void save() const;

  const Library* library_ = nullptr;
  std::atomic<tessera_engine*> engine_{nullptr};
  std::atomic<bool> saving_{false};
  std::atomic<std::int64_t> due_{0};  // in milliseconds
  std::array<char, PATH_MAX> path_{};
};

}  // namespace tessera::blas
