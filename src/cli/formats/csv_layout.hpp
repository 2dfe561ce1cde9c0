// Where the numbers lie in delimited text: below any title and header, right of any row names.
#pragma once

#include <cstdint>

#include "csv_cells.hpp"
#include "labels.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

struct TableLayout {
  Cells start;  // in the first row of numbers
  char separator = ',';
  bool separator_declared = false;
  std::int64_t margin = 0;  // empty columns, which come first
  std::int64_t names = 0;   // columns of row names, which come next
  // Nothing but being text marks the names, so a number among them puts the whole column in doubt.
  bool names_must_be_text = false;
  std::int64_t columns = 0;
  std::int64_t width_line = 0;  // a line that has this many
  Labels labels{};
};

// Throws InputError where the text can be read in two ways, and `options` do not say which.
// `usual` is the extension's separator.
TableLayout find_layout(const Source& text, char usual, const LabelOptions& options);

}  // namespace tessera::cli::formats
