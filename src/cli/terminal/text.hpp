// Text for people: names made safe for a terminal, quantities with units, wrapped paragraphs.
#pragma once

#include <cstddef>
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

// Leaves out the empty parts.
std::string joined(const std::vector<std::string>& parts, std::string_view separator);

std::string trimmed(std::string_view text);
std::string lowered(std::string text);

std::string format_bytes(double bytes);      // "12.0 MiB"
std::string format_seconds(double seconds);  // "3.41 ms"
std::string format_number(double value);     // three digits or more: "0.0123", "12.3", "12345"

}  // namespace tessera::cli
