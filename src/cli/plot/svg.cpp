#include "plot/svg.hpp"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

#include <cmath>

#include "commands/side_output.hpp"
#include "errors.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

// Of printable text, in ems. The viewer chooses the font, so this errs on the wide side.
double ems_of(std::string_view text) {
  double ems = 0;
  for (const char32_t letter : utf8::utf8to32(text)) {
    // From there on lie the scripts of East Asia, among others.
    if (letter >= 0x800 || std::u32string_view(U"MWmw%@").find(letter) != std::string_view::npos) {
      ems += 1;
    } else if (std::u32string_view(U" fijlrt.,:;()-'").find(letter) != std::string_view::npos) {
      ems += 0.37;
    } else {
      ems += letter >= 'A' && letter <= 'Z' ? 0.72 : 0.64;
    }
  }
  return ems;
}

// Of printable text.
std::string as_xml(std::string_view text) {
  std::string result;
  for (const char32_t letter : utf8::utf8to32(text)) {
    if (letter == '<' || letter == '>' || letter == '&') {
      result += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      // XML forbids those two.
      utf8::append(letter == 0xFFFE || letter == 0xFFFF ? U'\uFFFD' : letter, result);
    }
  }
  return result;
}

}  // namespace

Scale::Scale(double largest, int most_steps) {
  if (!(largest > 0 && std::isfinite(largest))) largest = 1;
  const double least = largest / most_steps;
  const double power = std::pow(10, std::floor(std::log10(least)));
  step = 10 * power;
  for (const double times : {5, 2, 1}) {
    if (times * power >= least) step = times * power;
  }
  steps = static_cast<int>(std::ceil(largest / step));
}

Svg::Svg(const std::string& title, std::string_view subtitle) : title_(title) {
  text(margin, foot_ + 16, title, {.size = 18, .bold = true, .room = width - 2 * margin});
  move_down(26);
  paragraph(subtitle);
}

void Svg::heading(std::string_view words) {
  text(margin, foot_ + 30, words, {.size = 14, .bold = true, .room = width - 2 * margin});
  move_down(40);
}

void Svg::paragraph(std::string_view words, const char* colour) {
  constexpr double room = width - 2 * margin;
  std::string line;
  const auto end_line = [&] {
    text(margin, foot_ + 13, std::exchange(line, ""), {.colour = colour, .room = room});
    move_down(18);
  };
  for (const std::string& word : split(printable(words), ' ')) {
    if (!line.empty() && 12 * ems_of(joined({line, word}, " ")) > room) end_line();
    line = joined({line, word}, " ");
  }
  if (!line.empty()) end_line();
}

void Svg::legend(const std::vector<std::pair<std::string, const char*>>& entries) {
  double x = margin;
  for (const auto& [words, colour] : entries) {
    box(x, foot_ + 9, 12, 12, colour);
    text(x + 18, foot_ + 19, words);
    x += 40 + 12 * ems_of(printable(words));
  }
  move_down(28);
}

void Svg::verdict(const std::vector<std::string>& lines) {
  if (!lines.empty()) heading("Verdict");
  for (const std::string& one : lines) paragraph(one, colour::ink);
}

void Svg::text(double x, double y, std::string_view words, const Lettering& lettering) {
  const std::string whole = printable(words);
  const double room = lettering.room / lettering.size / (lettering.bold ? 1.12 : 1);
  std::string shown = whole;
  for (auto letters = static_cast<std::size_t>(3 * room); letters > 3 && ems_of(shown) > room;)
    shown = shortened(whole, letters--);
  const std::string element = fmt::format(
      R"(<text x="{:.1f}" y="{:.1f}" font-size="{:g}" fill="{}" text-anchor="{}"{}>{}</text>)", x,
      y, lettering.size, lettering.colour, lettering.anchor,
      lettering.bold ? R"( font-weight="bold")" : "", as_xml(shown));
  body_ += shown == whole ? element + '\n'
                          : fmt::format("<g><title>{}</title>{}</g>\n", as_xml(whole), element);
}

void Svg::box(double x, double y, double wide, double high, const char* colour) {
  body_ +=
      fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>{})", x,
                  y, wide, high, colour, '\n');
}

void Svg::line(double x1, double y1, double x2, double y2, const char* colour, double thickness) {
  body_ +=
      fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}" stroke-width="{:g}"/>{})",
                  x1, y1, x2, y2, colour, thickness, '\n');
}

void Svg::dot(double x, double y, double radius, const char* colour) {
  body_ += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:g}" fill="{}"/>{})", x, y, radius,
                       colour, '\n');
}

void Svg::fill(std::string_view path, const char* colour, double opacity) {
  if (path.empty()) return;
  body_ += fmt::format(R"(<path d="{}" fill="{}" fill-opacity="{:.2f}"/>{})", path, colour, opacity,
                       '\n');
}

std::string Svg::document() const {
  // With a background of its own, since a page behind it may be dark.
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:g}" height="{1:.0f}" )"
      R"(viewBox="0 0 {0:g} {1:.0f}" role="img" font-family="Helvetica, Arial, sans-serif">)"
      "\n<title>{2}</title>\n"
      R"(<rect width="100%" height="100%" fill="white"/>)"
      "\n{3}</svg>\n",
      width, foot_ + margin, as_xml(printable(title_)), body_);
}

PlotFile::PlotFile(const std::string& path) {
  if (path.empty()) return;
  if (!lowered(path).ends_with(".svg"))
    throw InputError(fmt::format("--plot is '{}', but its name must end in .svg", path));
  file_.emplace(path);
}

void PlotFile::write(const Svg& picture) const {
  write_side_output([&] { file_->write([&](const auto& drain) { drain(picture.document()); }); });
}

}  // namespace tessera::cli
