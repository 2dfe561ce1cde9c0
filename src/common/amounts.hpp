// Amounts in the values of settings: finite numbers that are not negative.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

namespace tessera {

inline std::string_view trim_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// From the front of `text`.
inline std::optional<double> take_amount(std::string_view& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || !std::isfinite(value) || value < 0) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return value;
}

// If that is all of `text`.
inline std::optional<double> amount_in(std::string_view text) {
  const std::optional<double> value = take_amount(text);
  return text.empty() ? value : std::nullopt;
}

// Such as "65536", "16MiB", "16M" or "1.5 GB", in any case.
inline std::optional<double> byte_count_in(std::string_view text) {
  const std::optional<double> count = take_amount(text);
  std::string unit(trim_blanks(text));
  for (char& letter : unit)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  if (!count || unit.empty() || unit == "b") return count;
  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  unit.erase(0, 1);
  if (prefix == std::string_view::npos || !(unit.empty() || unit == "ib" || unit == "b"))
    return std::nullopt;
  return *count * std::pow(unit == "b" ? 1000 : 1024, prefix + 1);
}

}  // namespace tessera
