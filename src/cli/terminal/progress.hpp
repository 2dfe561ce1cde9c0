// One line of progress on standard error, drawn only where that is a terminal.
#pragma once

#include <tessera/tessera.hpp>

#include <chrono>
#include <string>
#include <string_view>

namespace tessera::cli {

// For one thread at a time.
class ProgressLine {
 public:
  // Draws nothing during `delay`, so that short work does not flicker.
  explicit ProgressLine(std::chrono::milliseconds delay = std::chrono::milliseconds(300));
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  // `fraction` runs from 0 to 1, or is negative where the stage's length is unknown. Cheap to call
  // often: one stage is redrawn at most ten times a second.
  void show(std::string_view stage, double fraction = -1) noexcept;

  // Shows the stages of the engine's long calls. The line must outlive those calls.
  void follow(Engine& engine);

  // Text that stands before every stage from now on, such as which of many products is running.
  void set_heading(std::string heading);

  // Erases the line. Call it before printing anything else.
  void clear() noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  bool terminal_;
  bool drawn_ = false;
  Clock::time_point first_draw_;
  Clock::time_point next_draw_;
  std::string heading_;
  std::string stage_;
};

}  // namespace tessera::cli
