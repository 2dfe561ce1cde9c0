// Where the numbers lie in delimited text: below any title and header, right of any row names.
#ifndef TESSERA_CLI_FORMATS_CSV_LAYOUT_HPP
#define TESSERA_CLI_FORMATS_CSV_LAYOUT_HPP

#include <cstdint>

#include "csv_cells.hpp"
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
};

// Throws InputError where the text can be read in two ways. `usual` is the extension's separator.
TableLayout find_layout(const Source& text, char usual);

// Whether a first row that counts up from `first` could be taken for a header. `fractions_below`
// says that the rows under it are not written as integers.
bool may_be_labels(std::int64_t first, bool fractions_below);

}  // namespace tessera::cli::formats

#endif
