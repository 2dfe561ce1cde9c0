#include "text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

namespace tessera::cli {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

// The length of the character that `text` starts with, or 0 if it is malformed or unsafe to print.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = 2U + (lead >= 0xE0 ? 1U : 0U) + (lead >= 0xF0 ? 1U : 0U);
  if (text.size() < length) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = (code << 6U) | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  // Below these lie the C1 controls and the overlong forms.
  constexpr std::array<char32_t, 3> least = {0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < least.at(length - 2) || code > 0x10FFFF || surrogate || reorders ? 0 : length;
}

// The longest start of `text` that has at most `width` characters.
std::string_view head(std::string_view text, std::size_t width) {
  std::size_t seen = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!is_continuation(text[i]) && seen++ == width) return text.substr(0, i);
  }
  return text;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    result += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::size_t width_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, is_continuation));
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

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t") + 1));
}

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
