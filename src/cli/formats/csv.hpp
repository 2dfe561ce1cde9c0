// Delimited text (.csv, .tsv, .txt and .dat), as spreadsheets, R, pandas and NumPy write it.
#pragma once

#include "labels.hpp"
#include "sink.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

// Row-major, in f64, or in c128 if any cell is complex. `usual` is the separator that the extension
// promises; the file may use another.
Reading read_csv(const Source& text, char usual, const LabelOptions& options,
                 const MemoryBudget& budget);

// Numbers alone, with no header; a complex one reads 1.5-2j. A matrix without elements gives no
// text. It reads back with no option.
void write_csv(const Dense& matrix, char separator, Sink& sink);

}  // namespace tessera::cli::formats
