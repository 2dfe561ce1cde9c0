// What the first rows of a delimited file look like, under the separator that suits them best.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "csv_cells.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

// A sample has this many rows if the file has.
inline constexpr std::size_t fewest_sampled_rows = 16;

enum class Content { number, malformed, missing, text };

Content classify(std::string_view cell);

// A row in constant space. Empty cells at its end, and the margin, are left out.
struct RowSummary {
  Cells start;
  std::int64_t last_line = 0;
  std::int64_t cells = 0;  // with the empty ones at the end
  std::int64_t width = 0;
  std::int64_t indent = 0;  // empty cells at the start
  Cell first{};
  Content first_content = Content::missing;
  Cell second{};

  // These count the cells after the first.
  std::int64_t numbers = 0;
  std::int64_t wholes = 0;  // written as integers
  std::int64_t malformed = 0;
  std::int64_t texts = 0;
  std::int64_t filled = 0;
  std::int64_t quoted = 0;

  [[nodiscard]] std::string_view text() const;  // its first line
  [[nodiscard]] bool is_named() const { return first_content == Content::text; }
  [[nodiscard]] bool adjoins(const RowSummary& next) const {
    return last_line + 1 == next.start.line();
  }
  // Without numbers, and not just missing values.
  [[nodiscard]] bool is_wording() const;
  // Such as "Results, 2024" or "mean,std,25%".
  [[nodiscard]] bool is_mostly_words(std::int64_t table_width) const;
  // A sentence, or set apart from the next row.
  [[nodiscard]] bool is_title_of(const RowSummary& next) const;
};

using Rows = std::span<const RowSummary>;

struct Sample {
  char separator = ',';
  bool declared = false;    // by a "sep=" line
  std::int64_t width = 0;   // of the rows that hold most of the numbers; 0 if none has any
  std::int64_t margin = 0;  // empty columns to the left of the table
  std::vector<std::int64_t> margin_titles;  // the lines of titles that stand there
  std::vector<RowSummary> rows;
};

// `usual` is the separator that the file's extension promises.
Sample take_sample(const Source& source, char usual);

}  // namespace tessera::cli::formats
