#include "csv.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "characters.hpp"
#include "csv_layout.hpp"
#include "csv_sample.hpp"
#include "csv_series.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

struct Place {
  std::string_view text;
  std::int64_t line = 0;  // 0 for nowhere
  std::int64_t column = 0;
};

[[noreturn]] void fail_at(const Source& source, const Place& place, std::string_view message) {
  source.fail(place.line, fmt::format("column {}: {}", place.column, message));
}

// 1,234 and 1.234 are fractions in one country and thousands in another. A file has one decimal
// mark, so any number that cannot be thousands settles it for all.
class DecimalMarks {
 public:
  explicit DecimalMarks(const Source& source) : source_(source) {}

  void note(const Place& place) {
    const auto at = std::find_if(place.text.begin(), place.text.end(),
                                 [](char c) { return c == '.' || c == ','; });
    if (at == place.text.end()) return;
    Mark& mark = *at == '.' ? point_ : comma_;
    if (mark.proven) return;
    mark.proven = !may_be_grouped(place.text);
    if (mark.proven || mark.example.line == 0) mark.example = place;
  }

  // One mark between thousands leaves the other for decimals.
  void note_groups(const Place& place, std::string_view between) {
    if (between != "," && between != ".") return;
    Mark& mark = between == "," ? point_ : comma_;
    if (!mark.proven) mark = {place, true};
  }

  void settle(char separator) const {
    if (point_.example.line != 0 && comma_.example.line != 0) {
      const bool blame_point = !point_.proven && comma_.proven;
      const Place& odd = (blame_point ? point_ : comma_).example;
      const Place& other = (blame_point ? comma_ : point_).example;
      fail_at(source_, odd,
              fmt::format("{} does not go with {} on line {}; use one decimal mark throughout, and "
                          "no thousands separators",
                          excerpt(odd.text), excerpt(other.text), other.line));
    }
    // Semicolons are chosen where the comma is the decimal mark.
    const Mark& unusual = separator == ';' ? point_ : comma_;
    if (unusual.example.line == 0 || unusual.proven) return;
    const std::string_view text = unusual.example.text;
    fail_at(source_, unusual.example,
            fmt::format("{} may have decimals or a thousands separator; save the file without "
                        "thousands separators, or write {}0 if these are decimals",
                        excerpt(text), text));
  }

 private:
  struct Mark {
    Place example;
    bool proven = false;
  };

  const Source& source_;
  Mark point_;
  Mark comma_;
};

// Accountants write a negative number as (1,5) or (1,234.5), and Fortran a complex one. Only a
// table of nothing but such pairs, and without semicolons, is surely complex.
class Brackets {
 public:
  explicit Brackets(char separator) : mixed_(separator == ';') {}

  void note_real() { mixed_ = true; }
  void note_pair(const Place& place) {
    const std::string_view inside = trim(place.text.substr(1, place.text.size() - 2));
    if (doubt_.line == 0 &&
        (parse_number(inside, Spelling::spreadsheet) || !group_mark(inside).empty())) {
      doubt_ = place;
    }
  }

  void settle(const Source& source) const {
    if (!mixed_ || doubt_.line == 0) return;
    fail_at(source, doubt_,
            fmt::format("{} may be a complex number or a negative one; write these as in 1.5-2j "
                        "and -1.5",
                        excerpt(doubt_.text)));
  }

 private:
  bool mixed_;
  Place doubt_;
};

// Unquoted, "1,000" and "1,05" fall apart into two cells, of which the second has a telling zero.
bool is_torn_number(std::string_view left, std::string_view right) {
  return right.size() > 1 && right.front() == '0' && is_digit(right[1]) &&
         left.data() + left.size() + 1 == right.data() && is_whole(left) &&
         left.size() - (is_digit(left.front()) ? 0 : 1) < std::min(right.size(), right.find('.'));
}

// What the cells have shown so far. A cell that shows more starts the reading again, at most twice.
struct Notation {
  Element element = Element::f64;
  std::string_view between_groups{};
};

class Reader {
 public:
  Reader(const Source& source, const TableLayout& layout, const LabelOptions& options,
         Notation& notation)
      : source_(source),
        layout_(layout),
        options_(options),
        notation_(notation),
        cells_(layout.start),
        marks_(source),
        brackets_(layout.separator) {}

  // Null if it has changed the notation.
  std::optional<Dense> read(const MemoryBudget& budget) {
    OwnedDense result(notation_.element, {most_rows(), layout_.columns}, Order::row_major, budget,
                      source_.name);
    auto* const values = result.values<double>();
    do {
      if (rows_done_ > 0 || !layout_.labels.header_lines.empty()) refuse_gap();
      skip_names();
      if (!read_row(values + rows_done_ * layout_.columns * parts(notation_.element)))
        return std::nullopt;
      ++rows_done_;
    } while (cells_.next_row());
    brackets_.settle(source_);
    marks_.settle(layout_.separator);
    if (rows_done_ > 1) refuse_totals();
    Dense matrix = result.matrix();
    matrix.shape.rows = rows_done_;
    return matrix;
  }

 private:
  // A row takes a line, and two bytes for each number. One more leaves room for a faulty row.
  [[nodiscard]] std::int64_t most_rows() const {
    const std::string_view text = cells_.rest();
    std::int64_t lines = 1;
    for (std::size_t i = 1; i < text.size(); ++i) {
      lines += is_line_end(text[i - 1]) && !is_line_end(text[i]) ? 1 : 0;
    }
    return std::min(lines, static_cast<std::int64_t>(text.size() + 1) / (2 * layout_.columns) + 1);
  }

  // That is how pandas writes a row of NaNs.
  void refuse_gap() const {
    const std::int64_t line = cells_.gap(layout_.names + layout_.columns);
    if (line == 0) return;
    source_.fail(line,
                 "every cell is empty, so this row's values are missing; write a number or nan in "
                 "each, or remove the row");
  }

  // Labels that the layout has not recognised show as a fault in the first row or column.
  [[nodiscard]] std::string hints(const Place& place) const {
    std::string text;
    if (place.line == layout_.start.line() && layout_.labels.header_lines.empty() &&
        !is_missing(place.text)) {
      text += options_.header == false
                  ? fmt::format(". If this row is a header, give --header={}", options_.operand)
                  : ". If this row is a header, give --header";
    }
    if (place.column == layout_.margin + 1) {
      text += options_.row_names == false
                  ? fmt::format(". If this column holds row names, give --row-names={}",
                                options_.operand)
                  : ". If this column holds row names, give --row-names";
    }
    return text;
  }

  void skip_names() {
    for (std::int64_t column = 1; column <= layout_.margin + layout_.names; ++column) {
      const Place place{cells_.next_cell().value_or(Cell{}).text, cells_.line(), column};
      if (column <= layout_.margin) {
        if (place.text.empty()) continue;
        fail_at(source_, {"", layout_.start.line(), column},
                fmt::format("the cell is empty, but line {} has {} there; fill or empty the column",
                            place.line, excerpt(place.text)));
      }
      if (column == layout_.margin + 1) last_name_ = place;
      if (!layout_.names_must_be_text) continue;
      if (first_name_.line == 0) first_name_ = place;
      if (parse_number(place.text, Spelling::spreadsheet) ||
          parse_complex(place.text, Spelling::spreadsheet)) {
        fail_at(source_, first_name_,
                fmt::format("{} is not a number, but line {} has one there; correct it{}",
                            excerpt(first_name_.text), place.line, hints(first_name_)));
      }
    }
  }

  void refuse_totals() const {
    for (const std::string_view name : {"total", "totals", "total:", "grand total", "sum"}) {
      if (!equals_in_any_case(last_name_.text, name)) continue;
      fail_at(source_, last_name_,
              fmt::format("the last row, {}, may be a summary; remove it, or rename it if it "
                          "belongs to the matrix",
                          excerpt(last_name_.text)));
    }
  }

  bool read_grouped(const Place& place, double* value) {
    const std::string_view between = notation_.between_groups;
    std::string digits;
    for (std::string_view rest = place.text; !rest.empty();) {
      const std::size_t length = std::min(rest.find(between), rest.size());
      digits += rest.substr(0, length);
      rest.remove_prefix(std::min(length + between.size(), rest.size()));
    }
    const auto number = parse_number(digits, Spelling::spreadsheet);
    if (!number) fail_at(source_, place, number_fault(digits));
    marks_.note_groups(place, between);
    if (between != "," && between != ".") marks_.note(place);
    brackets_.note_real();
    *value = *number;
    return true;
  }

  // False if the cell changes the notation.
  bool read_cell(const Place& place, double* value) {
    const std::string_view between = notation_.between_groups;
    if (!between.empty() && group_mark(place.text) == between) return read_grouped(place, value);
    if (const auto real = parse_number(place.text, Spelling::spreadsheet)) {
      marks_.note(place);
      brackets_.note_real();
      *value = *real;
      return true;
    }
    // 1,234.5 can be nothing else, and so tells what 1,234 is. A space may as well part two cells.
    if (const std::string_view mark = group_mark(place.text);
        between.empty() && !mark.empty() && mark != " ") {
      notation_.between_groups = mark;
      return false;
    }
    const auto complex = parse_complex(place.text, Spelling::spreadsheet);
    if (!complex) fail_at(source_, place, number_fault(place.text) + hints(place));
    if (std::exchange(notation_.element, Element::c128) != Element::c128) return false;
    if (complex->pair) brackets_.note_pair(place);
    marks_.note({complex->real, place.line, place.column});
    marks_.note({complex->imaginary, place.line, place.column});
    value[0] = complex->value.real();
    value[1] = complex->value.imag();
    return true;
  }

  bool read_row(double* values) {
    const std::int64_t offset = layout_.margin + layout_.names;
    const bool may_tear = layout_.separator == ',' && !layout_.separator_declared;
    std::string_view previous;
    for (std::int64_t column = 0; column < layout_.columns; ++column) {
      const auto cell = cells_.next_cell();
      if (!cell) fail_as_ragged(column, {});
      const Place place{cell->text, cells_.line(), offset + column + 1};
      if (!read_cell(place, values + column * parts(notation_.element))) return false;
      if (may_tear && column > 0 && is_torn_number(previous, cell->text)) {
        fail_at(
            source_, place,
            fmt::format("{} looks like one number cut at its comma; remove thousands separators, "
                        "or add a first line 'sep=;' for decimal commas, 'sep=,' for two numbers",
                        excerpt(fmt::format("{},{}", previous, cell->text))));
      }
      previous = cell->text;
    }
    std::int64_t width = layout_.columns;
    std::string_view surplus;
    for (std::int64_t count = width + 1; const auto cell = cells_.next_cell(); ++count) {
      if (cell->text.empty()) continue;
      width = count;
      if (surplus.empty()) surplus = cell->text;
    }
    if (width != layout_.columns) fail_as_ragged(width, surplus);
    return true;
  }

  [[noreturn]] void fail_as_ragged(std::int64_t count, std::string_view surplus) const {
    if (count == 0 && layout_.names > 0 && cells_.line() == layout_.start.line()) {
      source_.fail(cells_.line(), fmt::format("this row has a name and no values; if its first "
                                              "cell is a value, give --no-row-names={}",
                                              options_.operand));
    }
    const bool commas = layout_.separator == ',' && std::max(count, layout_.columns) == 2;
    const bool first_is_odd = rows_done_ == 1 && layout_.width_line == layout_.start.line();
    source_.fail(
        cells_.line(),
        fmt::format("this row has {} value{}{}, but line {} has {}; make all rows equally long{}{}",
                    count, count == 1 ? "" : "s",
                    surplus.empty() ? "" : ", going on with " + excerpt(surplus),
                    layout_.width_line, layout_.columns,
                    commas ? ", or add a first line 'sep=;' if the commas are decimal" : "",
                    first_is_odd && layout_.labels.header_lines.empty()
                        ? fmt::format(". If line {} is a header, give --header", layout_.width_line)
                        : ""));
  }

  const Source& source_;
  const TableLayout& layout_;
  const LabelOptions& options_;
  Notation& notation_;
  Cells cells_;
  std::int64_t rows_done_ = 0;
  DecimalMarks marks_;
  Brackets brackets_;
  Place first_name_;
  Place last_name_;
};

// Whether the reader might ask about the first row or column. A decimal point in the corner, which
// no label has, then spares it the question.
bool corner_needs_point(const Shape& shape, Digits& digits) {
  if (!is_whole(digits(0, 0))) return false;
  Series column;
  const std::int64_t sampled = std::min<std::int64_t>(shape.rows, fewest_sampled_rows);
  for (std::int64_t i = 0; i < sampled; ++i) column.add(digits(i, 0));
  if (shape.columns > 1 && column.counts_from(0)) return true;
  if (shape.rows == 1) return false;
  Series row;
  bool fractions = true;
  for (std::int64_t j = 0; j < shape.columns && (j == 0 || row.is_whole()); ++j) {
    row.add(digits(0, j));
    fractions = fractions && !is_whole(digits(1, j));
  }
  return row.may_label_columns(fractions ? (shape.rows - 1) * shape.columns : 0);
}

}  // namespace

Reading read_csv(const Source& text, char usual, const LabelOptions& options,
                 const MemoryBudget& budget) {
  const TableLayout layout = find_layout(text, usual, options);
  for (Notation notation;;) {
    if (const auto matrix = Reader(text, layout, options, notation).read(budget)) {
      return {*matrix, layout.labels};
    }
  }
}

void write_csv(const Dense& matrix, char separator, Sink& sink) {
  if (matrix.shape.empty()) return;
  Digits digits(matrix);
  const bool complex = parts(matrix.element) == 2;
  bool add_point = !complex && corner_needs_point(matrix.shape, digits);
  for (std::int64_t row = 0; row < matrix.shape.rows; ++row) {
    for (std::int64_t column = 0; column < matrix.shape.columns; ++column) {
      if (column > 0) sink.write({&separator, 1});
      sink.write(digits(row, column));
      if (std::exchange(add_point, false)) sink.write(".0");
      if (!complex) continue;
      const std::string_view imaginary = digits(row, column, 1);
      if (!imaginary.starts_with('-')) sink.write("+");
      sink.write(imaginary);
      sink.write("j");
    }
    sink.write("\n");
  }
}

}  // namespace tessera::cli::formats
