// What a measuring command keeps from start to end: its engines, their statistics and its notes.
#pragma once

#include <tessera/tessera.hpp>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "bench/call.hpp"
#include "engine_reports.hpp"
#include "formats/output_file.hpp"
#include "settings.hpp"
#include "terminal/progress.hpp"

namespace tessera::cli {

// Why something has no figures.
struct Note {
  std::string subject;
  std::string reason;
  std::vector<std::string> sizes;  // empty for all
};

struct Notes {
  std::vector<Note> skipped;
  std::vector<Note> failures;

  void skip(const std::string& subject, const std::string& reason, const std::string& size = "");
  [[nodiscard]] std::string text() const;
};

class Session {
 public:
  // Checks the user's settings and finds the devices.
  explicit Session(const SettingValues& flags);

  // The flag's value, else the variable's. Empty where it is unset or `auto`.
  [[nodiscard]] std::string setting(const std::string& name) const;
  [[nodiscard]] bool devices_named() const { return !setting("devices").empty(); }
  [[nodiscard]] Precision precision() const;

  // `used` says whether the user's settings choose a device.
  [[nodiscard]] const Machine& machine() const { return machine_; }

  // The named devices, or else all that are usable, CPUs included.
  [[nodiscard]] const std::vector<DeviceInfo>& candidates() const { return candidates_; }

  // An engine with the user's settings but for `overrides`. It lives until close_engines().
  Engine& open(SettingValues overrides);

  // The same for devices that must do the work: min-flops is 0 unless the user set it.
  Engine& open_forced(SettingValues overrides);

  void close_engines();

  // Writes the `stats` file, with the totals of all engines. Then throws if anything failed.
  void finish();

  ProgressLine& progress() { return progress_; }
  Notes& notes() { return notes_; }

 private:
  SettingValues settings_;
  Machine machine_;
  std::vector<DeviceInfo> candidates_;
  Notes notes_;
  ProgressLine progress_{std::chrono::milliseconds(0)};
  std::list<Engine> engines_;
  std::vector<std::string> stats_;
  std::optional<formats::OutputFile> stats_file_;
};

}  // namespace tessera::cli
