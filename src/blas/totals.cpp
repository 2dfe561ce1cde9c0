#include "totals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace tessera::blas {
namespace {

// Saving takes about a thousandth of this.
constexpr std::int64_t interval_milliseconds = 100;
constexpr int suffix_length = 5;  // ".part" and ".json"

std::int64_t milliseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::int64_t{time.tv_sec} * 1000 + time.tv_nsec / 1'000'000;
}

}  // namespace

const char* run_folder() {
  const char* folder = secure_getenv("TESSERA_RUN_FOLDER");
  return folder != nullptr && *folder != '\0' ? folder : nullptr;
}

void Totals::start(const Library& library, tessera_engine* engine) {
  const char* folder = run_folder();
  if (folder == nullptr) return;
  // Not by process id, which survives an exec and repeats in a long run.
  (void)std::snprintf(path_.data(), path_.size(), "%s/XXXXXX.part", folder);
  const int file = mkostemps(path_.data(), suffix_length, O_CLOEXEC);
  if (file < 0) return;
  close(file);
  library_ = &library;
  engine_ = engine;
}

// In place, because some file systems answer a rename over a file by waiting for the disk.
void Totals::save() const {
  char* text = nullptr;
  if (library_->engine_stats(engine_, &text) != TESSERA_OK) return;
  const int file = open(path_.data(), O_WRONLY | O_CLOEXEC);
  if (file >= 0) {
    const ssize_t written = write(file, text, std::strlen(text));
    [[maybe_unused]] const bool saved = written > 0 && ftruncate(file, written) == 0;
    close(file);
  }
  library_->free(text);
}

void Totals::save_if_due() {
  if (engine_ == nullptr || milliseconds() < due_ || saving_.exchange(true)) return;
  save();
  due_ = milliseconds() + interval_milliseconds;
  saving_ = false;
}

void Totals::finish() {
  if (engine_ == nullptr) return;
  // The wait is bounded, since a signal handler may call exit in the middle of a save.
  for (int tries = 0; saving_.exchange(true); ++tries) {
    if (tries == 1000) return;
    usleep(1000);
  }
  save();
  std::array<char, PATH_MAX> finished = path_;
  std::memcpy(&finished[std::strlen(path_.data()) - suffix_length], ".json", suffix_length + 1);
  (void)std::rename(path_.data(), finished.data());
}

void Totals::forget() {
  engine_ = nullptr;
  saving_ = false;
  due_ = 0;
}

}  // namespace tessera::blas
