// Text as files hold it: its encodings, and how to show a piece of it safely.
#pragma once

#include <string>
#include <string_view>

#include "source.hpp"

namespace tessera::cli::formats {

// Unlike <cctype>, these ignore the locale and take any byte.
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }

bool equals_in_any_case(std::string_view text, std::string_view lower);

// Without the blanks and no-break spaces at its ends.
std::string_view trim(std::string_view text);

// Removes and returns the first line, which ends with LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

// In single quotes for a message: shortened, and with control and non-UTF-8 bytes escaped.
std::string excerpt(std::string_view text, std::size_t limit = 48);

// The text of a file without its byte-order mark, and UTF-16 turned into UTF-8. Other encodings
// pass unchanged, since their numbers are ASCII. Refuses binary data.
Source decode_text(const Source& source, const MemoryBudget& budget);

}  // namespace tessera::cli::formats
