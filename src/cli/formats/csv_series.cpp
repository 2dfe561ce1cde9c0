#include "csv_series.hpp"

#include <algorithm>
#include <string>

#include "characters.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

// Such as p and q, r1 and r2, or two dates.
bool are_alike(std::string first, std::string second) {
  if (first.size() == 1 && second.size() == 1) return second[0] == first[0] + 1;
  std::erase_if(first, is_digit);
  std::erase_if(second, is_digit);
  return first == second;
}

}  // namespace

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

Series first_column(Rows rows) {
  Series series;
  for (const RowSummary& row : rows) series.add(row.first.text);
  return series;
}

Series series_of(const RowSummary& row, std::int64_t margin, std::int64_t skipped) {
  Series series;
  Cells cells = row.start;
  for (std::int64_t column = -margin; column < row.width; ++column) {
    const Cell cell = cells.next_cell().value_or(Cell{});
    if (column >= skipped) series.add(cell.text);
  }
  return series;
}

bool only_first_column_is_quoted(Rows rows) {
  return std::ranges::all_of(rows, [](const RowSummary& row) {
    return row.first.quoted && row.first.text.find(',') == std::string_view::npos &&
           row.filled > 0 && row.quoted == 0;
  });
}

bool looks_like_header(const RowSummary& row, Rows below, bool named, std::int64_t margin) {
  const RowSummary& next = below.front();
  if (row.width != next.width) return false;
  if (row.first.quoted && row.quoted == row.filled && !next.first.quoted && next.quoted == 0)
    return true;
  if (series_of(row, margin, 0).may_label_columns(count_fractions(below, false))) return true;
  if (!named) return false;
  const Series labels = series_of(row, margin, 1);
  const bool titled =
      row.is_named() && !are_alike(std::string(row.first.text), std::string(next.first.text));
  return labels.may_label_columns(count_fractions(below, true)) ||
         (titled && (labels.is_sorted() || labels.is_whole()));
}

bool may_be_names(Rows rows) {
  const Series names = first_column(rows);
  return rows.front().is_named() || only_first_column_is_quoted(rows) || names.counts_from(0) ||
         names.counts_from(1) || (names.is_whole() && count_fractions(rows, true) > 0);
}

std::int64_t count_fractions(Rows rows, bool named) {
  std::int64_t count = 0;
  for (const RowSummary& row : rows) {
    if (row.wholes > 0 || (!named && is_whole(row.first.text))) return 0;
    count += row.filled + (named ? 0 : 1);
  }
  return count;
}

}  // namespace tessera::cli::formats
