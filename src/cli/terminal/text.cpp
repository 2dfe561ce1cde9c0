#include "terminal/text.hpp"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "common/amounts.hpp"

namespace tessera::cli {
namespace {

// Controls, and the characters that break a line or turn its direction.
bool steers_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

// The longest start of `text` that has at most `width` characters.
std::string_view head(std::string_view text, std::size_t width) {
  const auto* end = text.begin();
  for (; width > 0 && end != text.end(); --width) utf8::next(end, text.end());
  return {text.begin(), end};
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  const auto escape = [&](std::string_view bytes) {
    for (const unsigned char byte : bytes) {
      result += byte == '\t' ? "\\t" : fmt::format("\\x{:02x}", byte);
    }
  };
  for (const auto* at = text.begin(); at != text.end();) {
    for (const auto* const stray = utf8::find_invalid(at, text.end()); at != stray;) {
      const auto* const start = at;
      if (steers_terminal(utf8::next(at, stray))) {
        escape({start, at});
      } else {
        result.append(start, at);
      }
    }
    if (at != text.end()) escape({at++, 1});
  }
  return result;
}

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(utf8::distance(text.begin(), text.end()));
}

std::string shortened(std::string_view text, std::size_t width) {
  if (width_of(text) <= width || width < 3) return std::string(head(text, width));
  return std::string(head(text, width - 3)) + "...";
}

std::string wrapped(std::string_view lead, std::string_view text, std::size_t width) {
  const std::size_t indent = width_of(lead);
  const std::size_t room = std::max(width, indent + 20) - indent;
  const std::string safe = printable(text);
  std::string_view rest = safe;
  std::string result(lead);
  while (head(rest, room).size() < rest.size()) {
    const std::size_t space = head(rest, room + 1).rfind(' ');
    const bool at_space = space != std::string_view::npos && space > 0;
    const std::string_view line = at_space ? rest.substr(0, space) : head(rest, room);
    result += fmt::format("{}\n{:{}}", line, "", indent);
    rest.remove_prefix(line.size() + (at_space ? 1 : 0));
  }
  return result.append(rest) + '\n';
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!part.empty()) text.append(text.empty() ? "" : separator).append(part);
  }
  return text;
}

std::string trimmed(std::string_view text) { return std::string(trim_blanks(text)); }

std::string lowered(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

std::string format_number(double value) {
  if (value == 0 || !std::isfinite(value)) return fmt::format("{}", value);
  // The factor counts 9.996 as the 10.0 that it rounds to.
  const int exponent = static_cast<int>(std::floor(std::log10(std::abs(value) * 1.0005)));
  return fmt::format("{:.{}f}", value, std::clamp(2 - exponent, 0, 4));
}

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  constexpr std::array units = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{} {}", format_number(bytes), units.at(unit));
}

std::string format_seconds(double seconds) {
  if (seconds <= 0) return "0";
  if (seconds < 0.9995e-3) return fmt::format("{} us", format_number(seconds * 1e6));
  if (seconds < 0.9995) return fmt::format("{} ms", format_number(seconds * 1e3));
  return fmt::format("{} s", format_number(seconds));
}

}  // namespace tessera::cli
