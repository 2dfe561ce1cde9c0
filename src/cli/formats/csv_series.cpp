#include "csv_series.hpp"

#include "number.hpp"

namespace tessera::cli::formats {

void Series::add(std::string_view cell) {
  const auto number = parse_number(cell, Spelling::spreadsheet);
  const double value = number.value_or(0);
  numeric_ = numeric_ && number;
  whole_ = whole_ && number && formats::is_whole(cell);
  if (count_++ == 0) {
    first_ = value;
  } else {
    consecutive_ = consecutive_ && value == last_ + 1;
    rising_ = rising_ && value > last_;
    falling_ = falling_ && value < last_;
    repeats_ = repeats_ || value == last_;
  }
  last_ = value;
}

bool Series::are_years() const {
  const auto is_year = [](double value) { return value >= 1900 && value <= 2100; };
  return count_ >= 2 && is_whole() && is_sorted() && is_year(first_) &&
         (consecutive_ || is_year(last_));
}

bool Series::may_label_columns(std::int64_t fractions) const {
  return counts_from(0) || are_years() ||
         (count_ >= 2 && is_whole() && !repeats_ && fractions >= 3);
}

bool Series::may_label_rows(std::int64_t fractions) const {
  return are_years() || (count_ >= 3 && counts_from(first_) && fractions > 0);
}

}  // namespace tessera::cli::formats
