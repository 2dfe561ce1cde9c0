// Text for people: names made safe for a terminal, quantities with units, wrapped paragraphs.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tessera::cli {

inline constexpr std::size_t page_width = 100;

// Valid UTF-8 in which control characters, direction overrides and stray bytes read as `\xNN`,
// and a tab as `\t`.
std::string printable(std::string_view text);

// The number of characters in valid UTF-8.
std::size_t width_of(std::string_view text);

// At most `width` characters of valid UTF-8, ending in "..." where some were cut.
std::string shortened(std::string_view text, std::size_t width);

// Printable lines of at most `width`, each ending in a newline. The first starts with `lead`, and
// the others are indented as far.
std::string wrapped(std::string_view lead, std::string_view text, std::size_t width = page_width);

std::vector<std::string> split(std::string_view text, char separator);

// What `projection` makes of each item.
auto each_of(const auto& items, const auto& projection) {
  std::vector<std::decay_t<decltype(std::invoke(projection, *items.begin()))>> results;
  results.reserve(items.size());
  for (const auto& item : items) results.push_back(std::invoke(projection, item));
  return results;
}

// Leaves out the empty parts.
std::string joined(const std::vector<std::string>& parts, std::string_view separator);

// For anything that fmt can print.
template <class Items = std::vector<std::string>>
std::string listed(const Items& items, std::string_view separator = ", ") {
  return joined(each_of(items, [](const auto& item) { return fmt::format("{}", item); }),
                separator);
}

// Without the blanks at its end, and with a newline.
inline std::string table_line(const std::string& cells) {
  return cells.substr(0, cells.find_last_not_of(' ') + 1) + '\n';
}

std::string trimmed(std::string_view text);
std::string lowered(std::string text);

std::string format_bytes(double bytes);      // "12.0 MiB"
std::string format_seconds(double seconds);  // "3.41 ms"
std::string format_number(double value);     // three digits or more: "0.0123", "12.3", "12345"

}  // namespace tessera::cli
