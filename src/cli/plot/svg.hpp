// A picture as one SVG file that needs no other, laid out from the top down.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/output_file.hpp"

namespace tessera::cli {

// These four stay apart for readers who confuse red and green.
namespace colour {
inline constexpr auto blue = "#2a72b5";
inline constexpr auto amber = "#e69f00";
inline constexpr auto green = "#1b9e77";
inline constexpr auto red = "#b2182b";
inline constexpr auto grey = "#9aa3ad";
inline constexpr auto ink = "#1f2933";
inline constexpr auto faint_ink = "#616e7c";
inline constexpr auto rule = "#dde2e7";
inline constexpr auto wash = "#f3f5f7";
}  // namespace colour

struct Lettering {
  double size = 12;
  const char* colour = colour::ink;
  const char* anchor = "start";
  bool bold = false;
  double room = 0;  // if not 0, longer text is cut to fit, and is whole in a tooltip
};

// From 0 to a round number, in round steps.
struct Scale {
  Scale(double largest, int most_steps);
  double step;
  int steps;
  [[nodiscard]] double end() const { return step * steps; }
};

// Text may hold any bytes.
class Svg {
 public:
  static constexpr double width = 960;
  static constexpr double margin = 24;

  Svg(const std::string& title, std::string_view subtitle);

  // These go at the foot of what there is, and move that down.
  void heading(std::string_view words);
  void paragraph(std::string_view words, const char* colour = colour::faint_ink);
  void legend(const std::vector<std::pair<std::string, const char*>>& entries);
  void verdict(const std::vector<std::string>& lines);

  [[nodiscard]] double foot() const { return foot_; }
  void move_down(double distance) { foot_ += distance; }

  // `y` is the baseline.
  void text(double x, double y, std::string_view words, const Lettering& lettering = {});
  void box(double x, double y, double wide, double high, const char* colour);
  void line(double x1, double y1, double x2, double y2, const char* colour, double thickness = 1);
  void dot(double x, double y, double radius, const char* colour);
  void fill(std::string_view path, const char* colour, double opacity);

  [[nodiscard]] std::string document() const;

 private:
  std::string title_;
  std::string body_;
  double foot_ = margin;
};

// Where `--plot` goes, if it was given. A wrong name is refused before any work is done.
class PlotFile {
 public:
  explicit PlotFile(const std::string& path);
  explicit operator bool() const { return file_.has_value(); }
  void write(const Svg& picture) const;

 private:
  std::optional<formats::OutputFile> file_;
};

}  // namespace tessera::cli
