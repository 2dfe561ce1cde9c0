// Whether the numbers of a first row or column could be labels. The reader refuses to guess then,
// and the writer avoids the question.
#pragma once

#include <cstdint>
#include <string_view>

#include "csv_sample.hpp"

namespace tessera::cli::formats {

// The cells of a row or a column, in constant space.
class Series {
 public:
  void add(std::string_view cell);

  // All are written as integers.
  [[nodiscard]] bool is_whole() const { return count_ > 0 && whole_; }
  [[nodiscard]] bool counts_from(double first) const {
    return is_whole() && consecutive_ && first_ == first;
  }
  [[nodiscard]] bool is_sorted() const { return count_ > 0 && numeric_ && (rising_ || falling_); }

  // Whether they are 0, 1, 2 as pandas numbers its columns, or years, or integers above a table
  // that has none. `fractions` is the number of cells below if none is an integer, and else 0.
  [[nodiscard]] bool may_label_columns(std::int64_t fractions) const;
  // The same for a named column beside such cells: years, or a count from any number.
  [[nodiscard]] bool may_label_rows(std::int64_t fractions) const;

 private:
  [[nodiscard]] bool are_years() const;

  std::int64_t count_ = 0;
  double first_ = 0;
  double last_ = 0;
  bool numeric_ = true;
  bool whole_ = true;
  bool consecutive_ = true;
  bool rising_ = true;
  bool falling_ = true;
  bool repeats_ = false;  // two neighbours are equal
};

Series first_column(Rows rows);

// The cells of a row after the margin and `skipped` more.
Series series_of(const RowSummary& row, std::int64_t margin, std::int64_t skipped);

// R quotes row names, also numeric ones, and never values.
bool only_first_column_is_quoted(Rows rows);

// Whether a row of numbers with an ordinary corner may be a header. `named` speaks of the rows.
bool looks_like_header(const RowSummary& row, Rows below, bool named, std::int64_t margin);

// Whether the first column has words, quotes, row numbers, or the table's only integers.
bool may_be_names(Rows rows);

// The number of cells, without the first column if it is `named`, or 0 if any is an integer.
std::int64_t count_fractions(Rows rows, bool named);

}  // namespace tessera::cli::formats
