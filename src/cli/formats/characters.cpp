#include "characters.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <system_error>

#include "terminal/text.hpp"

namespace tessera::cli::formats {
namespace {

// iconv takes the byte order from the mark.
Source decode_utf16(const Source& source, const MemoryBudget& budget) {
  std::size_t left = source.bytes.size();
  std::size_t room = left / 2 * 3;
  const auto text =
      budget.allocate(static_cast<double>(room), source.name + ": decoding its UTF-16");
  iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(decoder) == -1) {
    throw std::system_error(errno, std::generic_category(), "cannot decode UTF-16");
  }
  char* in = const_cast<char*>(source.bytes.data());
  char* out = text.get();
  iconv(decoder, &in, &left, &out, &room);
  iconv_close(decoder);
  if (left > 0) {
    source.fail(fmt::format("its UTF-16 text is damaged or cut short after {} bytes",
                            source.bytes.size() - left));
  }
  return {source.name, {text.get(), out}, text};
}

}  // namespace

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
  constexpr std::size_t longest_character = 4;
  const std::string start = printable(text.substr(0, longest_character * (limit + 4)));
  return fmt::format("'{}'", shortened(start, limit + 3));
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
