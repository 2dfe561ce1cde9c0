// Cuts delimited text into rows and cells, without storing them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tessera::cli::formats {

struct Cell {
  std::string_view text;  // without its quotes and outer blanks
  bool quoted = false;
};

// A position in the text; a copy resumes from there. Never fails: a quote that does not enclose a
// whole cell is an ordinary character. The separators within (1,2) and 1 + 2im do not count.
class Cells {
 public:
  // A space as the separator stands for any run of spaces and tabs.
  Cells(std::string_view text, char separator, std::int64_t first_line)
      : rest_(text), separator_(separator), line_(first_line) {}

  // Moves to the start of the next row that is neither empty nor a "# " comment.
  bool next_row();

  // The first line of bare separators that the last move has passed, or 0. Spaces count only if
  // there is just one between each two of `width` cells.
  [[nodiscard]] std::int64_t gap(std::int64_t width) const;

  // Whether the line above this row is a comment of `width` cells, as NumPy writes a header.
  [[nodiscard]] bool follows_commented_header(std::int64_t width) const;

  // Null at the end of the row.
  std::optional<Cell> next_cell();

  [[nodiscard]] std::int64_t line() const { return line_; }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  [[nodiscard]] bool ends_cell(std::size_t at) const;
  [[nodiscard]] std::size_t skip_padding(std::size_t at) const;
  [[nodiscard]] std::size_t plain_length() const;
  std::optional<Cell> take_quoted();
  void finish_row();

  std::string_view rest_;
  char separator_;
  std::int64_t line_;
  std::int64_t gap_ = 0;
  std::string_view passed_;  // by the last move
  std::int64_t passed_line_ = 0;
  bool started_ = false;
  bool more_cells_ = false;
};

}  // namespace tessera::cli::formats
