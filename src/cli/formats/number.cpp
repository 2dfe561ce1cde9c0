#include "number.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "characters.hpp"

namespace tessera::cli::formats {
namespace {

constexpr std::string_view minus_sign = "\u2212";

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Returns whether the sign was a minus.
bool consume_sign(std::string_view& text) {
  return !consume(text, "+") && (consume(text, "-") || consume(text, minus_sign));
}

std::string_view consume_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

// The number as C spells it, or null if the text is not one.
std::optional<std::string> respell(std::string_view text, Spelling spelling) {
  std::string plain = consume_sign(text) ? "-" : "";
  const std::string_view whole = consume_digits(text);
  const bool comma = spelling == Spelling::spreadsheet && consume(text, ",");
  const bool point = !comma && consume(text, ".");
  const std::string_view fraction = consume_digits(text);
  if (fraction.empty() && (whole.empty() || comma)) return std::nullopt;
  plain.append(whole).append(".").append(fraction);
  if (text.empty()) return plain;

  if (const char letter = to_lower(text.front()); letter == 'e' || letter == 'd') {
    text.remove_prefix(1);
  } else if (spelling != Spelling::fortran || !point) {
    return std::nullopt;
  }
  plain += consume_sign(text) ? "e-" : "e";
  const std::string_view exponent = consume_digits(text);
  if (exponent.empty() || !text.empty()) return std::nullopt;
  return plain.append(exponent);
}

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Julia writes the parts of a ComplexF32 as 1.5f0, NaN32 and Inf32.
std::optional<double> parse_part(std::string_view text, Spelling spelling) {
  if (const auto value = parse_number(text, spelling)) return value;
  std::string plain(text);
  if (text.ends_with("NaN32") || text.ends_with("Inf32")) {
    plain.resize(plain.size() - 2);
  } else {
    std::ranges::replace(plain, 'f', 'e');
  }
  return parse_number(plain, spelling);
}

std::optional<ComplexText> from_parts(std::string_view real, std::string_view imaginary,
                                      Spelling spelling) {
  const auto x = parse_part(real, spelling);
  const auto y = x ? parse_part(imaginary, spelling) : std::nullopt;
  if (!x || !y) return std::nullopt;
  return ComplexText{{*x, *y}, real, imaginary};
}

// Removes the sign and the grouped digits, and returns the mark between the groups, if any.
std::string_view consume_groups(std::string_view& text) {
  consume_sign(text);
  const std::string_view lead = consume_digits(text);
  if (lead.empty() || lead.size() > 3 || lead.front() == '0') return {};
  for (const std::string_view mark :
       {",", ".", " ", "'", "_", "\u00a0", "\u202f", "\u2009", "\u2019"}) {
    bool found = false;
    for (std::string_view rest = text; consume(rest, mark) && consume_digits(rest).size() == 3;) {
      text = rest;
      found = true;
    }
    if (found) return mark;
  }
  return {};
}

}  // namespace

std::optional<double> parse_number(std::string_view text, Spelling spelling) {
  if (const auto value = parse_plain(text)) return value;
  if (std::string_view rest = text; consume(rest, "+") || consume(rest, minus_sign)) {
    if (!rest.empty() && !is_digit(rest.front()) && rest.front() != '-') {
      if (const auto value = parse_plain(rest)) return text.front() == '+' ? *value : -*value;
    }
  }
  const auto plain = respell(text, spelling);
  if (!plain) return std::nullopt;
  if (const auto value = parse_plain(*plain)) return value;
  // from_chars reports underflow and overflow alike, and only the first has a nearest number.
  const double value = std::strtod(plain->c_str(), nullptr);
  return std::isinf(value) ? std::nullopt : std::optional(value);
}

std::optional<ComplexText> parse_complex(std::string_view text, Spelling spelling) {
  const bool bracketed = text.starts_with('(') && text.ends_with(')');
  if (bracketed) text = trim(text.substr(1, text.size() - 2));
  const auto units = {"*im", "im", "j", "i"};
  const auto* const unit =
      std::ranges::find_if(units, [&](const char* name) { return text.ends_with(name); });
  if (unit == units.end()) {
    const std::size_t comma = text.find(',');
    if (!bracketed || comma == std::string_view::npos) return std::nullopt;
    auto pair =
        from_parts(trim(text.substr(0, comma)), trim(text.substr(comma + 1)), Spelling::fortran);
    if (pair) pair->pair = true;
    return pair;
  }
  text.remove_suffix(std::string_view(*unit).size());
  for (std::size_t at = 1; at < text.size(); ++at) {
    const char before = to_lower(text[at - 1]);
    const bool in_exponent =
        before == 'e' || before == 'd' || (before == 'f' && at > 1 && is_digit(text[at - 2]));
    std::string_view rest = text.substr(at);
    const bool minus = consume_sign(rest);
    if (rest.size() == text.size() - at || in_exponent) continue;
    rest = trim(rest);
    if (rest.starts_with('+') || (minus && rest.starts_with('-'))) return std::nullopt;
    auto sum = from_parts(trim(text.substr(0, at)), rest, spelling);
    if (sum && minus) sum->value = std::conj(sum->value);
    return sum;
  }
  return from_parts("0", text, spelling);
}

std::optional<std::int64_t> parse_count(std::string_view text) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || text.front() == '-') {
    return std::nullopt;
  }
  return count;
}

bool is_whole(std::string_view text) {
  consume_sign(text);
  return !consume_digits(text).empty() && text.empty();
}

bool is_missing(std::string_view text) {
  static constexpr std::array<std::string_view, 19> marks{
      "",  "na",     "n/a",    "#n/a",    "#nv",     "<na>",  "null",  "none",   "missing", "-",
      "?", "\u2013", "\u2014", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "."};
  return std::any_of(marks.begin(), marks.end(),
                     [text](std::string_view mark) { return equals_in_any_case(text, mark); });
}

bool resembles_number(std::string_view text) {
  std::size_t digits = 0;
  std::size_t date_marks = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = to_lower(text[i]);
    if (is_digit(c)) {
      ++digits;
    } else if (c >= 'a' && c <= 'z') {
      const bool exponent = (c == 'e' || c == 'd') && i + 1 < text.size();
      if (digits == 0 || !(exponent || c == 'i' || c == 'j')) return false;
    } else if ((c == '-' || c == '/' || c == ':') && i > 0 && is_digit(text[i - 1])) {
      ++date_marks;
    }
  }
  // Other alphabets have letters too, so beyond ASCII only these may lead.
  consume_sign(text);
  const bool leads = consume(text, "\u20ac") || consume(text, "\u00a3") ||
                     consume(text, "\u00a5") ||
                     (!text.empty() && static_cast<unsigned char>(text.front()) < 0x80);
  return digits > 0 && date_marks < 2 && leads;
}

bool may_be_grouped(std::string_view text) { return !consume_groups(text).empty() && text.empty(); }

std::string_view group_mark(std::string_view text) {
  const std::string_view mark = consume_groups(text);
  if (mark.empty() || text.starts_with(mark)) return {};
  if (consume(text, ".") || consume(text, ",")) consume_digits(text);
  return text.empty() ? mark : std::string_view();
}

std::string number_fault(std::string_view text) {
  if (text.empty()) return "the cell is empty; write a number there, or nan";
  const std::string shown = excerpt(text);
  if (is_missing(text)) return shown + " marks a missing value; write a number there, or nan";
  if (const auto plain = respell(text, Spelling::fortran);
      plain && std::isinf(std::strtod(plain->c_str(), nullptr))) {
    return shown + " is too large for f64, which ends at 1.8e308; write inf if that is meant";
  }
  if (parse_number(text, Spelling::spreadsheet)) {
    return shown + " has a comma, but this format takes only decimal points";
  }
  if (!group_mark(text).empty())
    return shown + " has thousands separators; save the numbers without them";
  if (parse_complex(text, Spelling::plain)) {
    return shown + " is a complex number, which this format takes as its two parts, as in 1.5 -2";
  }
  if (text.starts_with('(') && text.ends_with(')') && resembles_number(text)) {
    return shown + " is not a number; write a negative one as in -1.5, a complex one as in 1.5-2j";
  }
  if (resembles_number(text)) {
    if (text.ends_with('j') || text.ends_with('i') || text.ends_with("j)")) {
      return shown + " is not a number; write a complex one as in 1.5-2j";
    }
    return shown + " is not a number; write it as in -1234.5 or 1.2e-3, without a unit or symbol";
  }
  return shown + " is not a number; correct it, or remove the row or column that holds text";
}

}  // namespace tessera::cli::formats
