#include "characters.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tessera::cli::formats {
namespace {

using namespace std::string_view_literals;

// The length of the well-formed UTF-8 character that `text` starts with, or 0.
std::size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return 1;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  return overlong || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

Source decode_utf16(const Source& source, const MemoryBudget& budget) {
  const std::string_view bytes = source.bytes;
  if (bytes.size() % 2 != 0)
    source.fail("its UTF-16 text ends within a character; it is cut short");
  const auto text = budget.allocate(1.5 * static_cast<double>(bytes.size()),
                                    source.name + ": decoding its UTF-16");
  const std::size_t high = bytes.front() == '\xfe' ? 0 : 1;
  char* end = text.get();
  const auto put = [&end](unsigned byte) { *end++ = static_cast<char>(byte); };
  for (std::size_t i = 2; i < bytes.size(); i += 2) {
    unsigned unit = static_cast<unsigned char>(bytes[i + high]) << 8 |
                    static_cast<unsigned char>(bytes[i + 1 - high]);
    // Characters that take two units occur only in names, which are dropped.
    if (unit >= 0xd800 && unit < 0xe000) unit = 0xfffd;
    if (unit < 0x80) {
      put(unit);
      continue;
    }
    if (unit < 0x800) {
      put(0xc0 | unit >> 6);
    } else {
      put(0xe0 | unit >> 12);
      put(0x80 | (unit >> 6 & 0x3f));
    }
    put(0x80 | (unit & 0x3f));
  }
  return {source.name, {text.get(), end}, text};
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(), to_lower);
  return lower;
}

bool equals_in_any_case(std::string_view text, std::string_view lower) {
  return std::equal(text.begin(), text.end(), lower.begin(), lower.end(),
                    [](char a, char b) { return to_lower(a) == b; });
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view no_break_space = "\u00a0";
  while (!text.empty()) {
    if (is_blank(text.front())) {
      text.remove_prefix(1);
    } else if (is_blank(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(no_break_space)) {
      text.remove_prefix(no_break_space.size());
    } else if (text.ends_with(no_break_space)) {
      text.remove_suffix(no_break_space.size());
    } else {
      break;
    }
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  std::size_t length = 0;
  while (length < text.size() && !is_line_end(text[length])) ++length;
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(length);
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

std::string excerpt(std::string_view text, std::size_t limit) {
  std::string shown = "'";
  while (!text.empty() && shown.size() <= limit) {
    std::size_t length = character_length(text);
    const auto byte = static_cast<unsigned char>(text.front());
    const bool control = byte < 0x20 || byte == 0x7f || (byte == 0xc2 && text < "\u00a0"sv);
    if (length == 0 || control) {
      length = 1;
      shown += byte == '\t' ? "\\t" : fmt::format("\\x{:02x}", byte);
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return shown + (text.empty() ? "'" : "...'");
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    const auto byte = static_cast<unsigned char>(text.front());
    if (length == 0) {
      json += "\\ufffd";
    } else if (byte < 0x20) {
      json += fmt::format("\\u{:04x}", byte);
    } else {
      if (byte == '"' || byte == '\\') json += '\\';
      json += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return json + '"';
}

Source decode_text(const Source& source, const MemoryBudget& budget) {
  const bool utf16 = source.bytes.starts_with("\xff\xfe") || source.bytes.starts_with("\xfe\xff");
  Source text = utf16 ? decode_utf16(source, budget) : source;
  while (text.bytes.starts_with("\xef\xbb\xbf")) text.bytes.remove_prefix(3);
  if (text.bytes.ends_with('\x1a')) text.bytes.remove_suffix(1);  // DOS's end of file
  if (const std::size_t zero = text.bytes.find('\0'); zero != std::string_view::npos) {
    text.fail(1 + std::count(text.bytes.begin(), text.bytes.begin() + zero, '\n'),
              "a zero byte, so this is binary data, UTF-32, or UTF-16 without a byte-order mark; "
              "save it as UTF-8 text");
  }
  return text;
}

}  // namespace tessera::cli::formats
