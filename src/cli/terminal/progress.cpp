#include "terminal/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <utility>

#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

bool can_redraw() {
  const char* term = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (term == nullptr || std::string_view(term) != "dumb");
}

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// The cursor goes back to the margin, so that a warning from the library overwrites the line.
void draw(const char* text) { (void)std::fprintf(stderr, "\r%s\x1b[K\r", text); }

}  // namespace

ProgressLine::ProgressLine(std::chrono::milliseconds delay)
    : terminal_(can_redraw()), first_draw_(Clock::now() + delay) {}

void ProgressLine::show(std::string_view stage, double fraction) noexcept {
  if (!terminal_) return;
  const auto now = Clock::now();
  if (now < first_draw_ || (drawn_ && stage == stage_ && now < next_draw_)) return;
  try {
    stage_ = stage;
    const std::string percent =
        fraction >= 0 ? fmt::format(" {:.0f}%", 100 * std::min(fraction, 1.0)) : "";
    const std::string text = heading_.empty() ? stage_ : fmt::format("{}: {}", heading_, stage);
    // A line that reached the last column would wrap, and could then not be erased.
    const std::size_t room = std::max<std::size_t>(terminal_width(), 10) - 1 - percent.size();
    draw((shortened(printable(text), room) + percent).c_str());
    drawn_ = true;
    next_draw_ = now + std::chrono::milliseconds(100);
  } catch (const std::exception&) {
    terminal_ = false;  // the work matters more than its display
  }
}

void ProgressLine::follow(Engine& engine) {
  if (!terminal_) return;
  engine.on_progress([this](const char* stage, double fraction) { show(stage, fraction); });
}

void ProgressLine::set_heading(std::string heading) {
  heading_ = std::move(heading);
  next_draw_ = {};
}

void ProgressLine::clear() noexcept {
  if (std::exchange(drawn_, false)) draw("");
}

}  // namespace tessera::cli
