// Numbers as text files spell them.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tessera::cli::formats {

enum class Spelling {
  plain,
  spreadsheet,  // also 1,5
  fortran,      // also 1.0-100, which is how Fortran prints an exponent of three digits
};

// Correctly rounded, and null unless the whole text is one number within the range of f64. All
// spellings take a plus sign, U+2212 for minus, D for E, and nan and inf in any letter case.
std::optional<double> parse_number(std::string_view text, Spelling spelling);

struct ComplexText {
  std::complex<double> value;
  std::string_view real;  // the text of each part
  std::string_view imaginary;
  bool pair = false;  // written as (1.5,-2)
};

// Reads 1.5-2j, 1.5-2i, 2j, NumPy's (1.5-2j) and (1.5+-2j), Julia's 1.5 - 2.0im, and the (1.5,-2)
// of Fortran, Octave and C++.
std::optional<ComplexText> parse_complex(std::string_view text, Spelling spelling);

// Digits alone.
std::optional<std::int64_t> parse_count(std::string_view text);

// Digits after an optional sign.
bool is_whole(std::string_view text);

// Whether the text stands for an absent value: nothing, NA, #N/A and the like.
bool is_missing(std::string_view text);

// Whether the text was meant as a number and not as a name, such as 5%, $1, 1.2.3 or 1+2j.
bool resembles_number(std::string_view text);

// Whether the text may be a whole number in groups of three digits, such as 1,234 or 1.234.567.
bool may_be_grouped(std::string_view text);

// The thousands separator of a number such as 1,234.5 or 1 234. Empty for any other text.
std::string_view group_mark(std::string_view text);

// Why parse_number refused the text, and what to do.
std::string number_fault(std::string_view text);

}  // namespace tessera::cli::formats
