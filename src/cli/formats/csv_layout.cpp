#include "csv_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "characters.hpp"
#include "csv_sample.hpp"
#include "csv_series.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

using Rows = std::span<const RowSummary>;

// Whether a row or a column holds labels, as far as the file alone tells.
enum class Verdict { values, either, labels };

std::string_view text_of(const RowSummary& row) {
  std::string_view rest = row.start.rest();
  return take_line(rest);
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// What people and programs write above a column of row names.
bool heads_names(const RowSummary& row) {
  for (const std::string_view name : {"#", "id", "idx", "index", "row", "name", "row.names",
                                      "rownames", "rowname", "unnamed: 0"}) {
    if (equals_in_any_case(row.first.text, name)) return true;
  }
  return false;
}

bool is_named(const RowSummary& row) { return row.first_content == Content::text; }

// Such as p and q, r1 and r2, or two dates.
bool names_form_series(std::string_view first, std::string_view second) {
  if (first.size() == 1 && second.size() == 1) return second[0] == first[0] + 1;
  const auto letters = [](std::string_view name) {
    std::string kept(name);
    std::erase_if(kept, is_digit);
    return kept;
  };
  return letters(first) == letters(second);
}

// A row without numbers, unless it is a row of missing values.
bool is_wording(const RowSummary& row) {
  if (row.first_content == Content::number || row.first_content == Content::malformed) return false;
  return row.numbers + row.malformed == 0 && (row.texts > 0 || (is_named(row) && row.filled == 0));
}

bool stands_apart(const RowSummary& row, const RowSummary& next) {
  return row.last_line + 1 < next.start.line();
}

Series first_column(Rows rows) {
  Series series;
  for (const RowSummary& row : rows) series.add(row.first.text);
  return series;
}

// R quotes row names, also numeric ones, and never values.
bool only_first_column_is_quoted(Rows rows) {
  return std::all_of(rows.begin(), rows.end(), [](const RowSummary& row) {
    return row.first.quoted && row.first.text.find(',') == std::string_view::npos &&
           row.filled > 0 && row.quoted == 0;
  });
}

// The number of cells, without the first column if it is `named`, or 0 if any is an integer.
std::int64_t count_fractions(Rows rows, bool named) {
  std::int64_t count = 0;
  for (const RowSummary& row : rows) {
    if (row.wholes > 0 || (!named && is_whole(row.first.text))) return 0;
    count += row.filled + (named ? 0 : 1);
  }
  return count;
}

// Goes down through the heading, and then asks two questions: whether the first row left is a
// header, and whether the first column holds names. A flag answers; else the file must.
class Finder {
 public:
  Finder(const Source& source, const Sample& sample, const LabelOptions& options)
      : source_(source), sample_(sample), options_(options), body_(sample.rows) {}

  TableLayout find() {
    skip_heading();
    if (first_row_is_header()) {
      headers_ = body_.first(1);
      body_ = body_.subspan(1);
    }
    if (body_.empty()) fail_without_numbers();
    const RowSummary& top = body_.front();
    TableLayout layout{top.start, sample_.separator, sample_.declared, sample_.margin};
    if (first_column_is_names()) layout.names = name_columns();
    layout.names_must_be_text = layout.names > 0 && !options_.row_names && is_named(top) &&
                                corner() == 0 && !has_short_header() && !corner_heads_names();

    // Empty cells at a row's end are trailing separators, unless other rows fill them.
    const RowSummary* widest = &top;
    for (const Rows rows : {headers_, body_}) {
      for (const RowSummary& row : rows) {
        if (row.width > widest->width && row.width <= top.cells) widest = &row;
      }
    }
    layout.columns = std::max<std::int64_t>(widest->width - layout.names, 1);
    layout.width_line = widest->start.line();
    layout.labels = labels(layout.names);
    return layout;
  }

 private:
  [[noreturn]] void fail(const RowSummary& row, std::string_view message) const {
    source_.fail(row.start.line(), message);
  }

  [[noreturn]] void fail_without_numbers() const {
    if (sample_.rows.empty()) source_.fail("it holds no numbers, only empty lines and comments");
    const RowSummary& last = sample_.rows.back();
    fail(last, fmt::format("there is no row of numbers up to here; this line is {}",
                           excerpt(text_of(last))));
  }

  [[noreturn]] void ask(std::string_view question, std::string_view flag, std::string_view with,
                        std::string_view without) const {
    fail(body_.front(),
         fmt::format("{0}: with --{1} {2}, and with --no-{1} {3}. Give one of the two; --{1}={4} "
                     "or --no-{1}={4} is for this operand alone",
                     question, flag, with, without, options_.operand));
  }

  // The cells of a row, from column `skipped` + 1.
  [[nodiscard]] Series series_of(const RowSummary& row, std::int64_t skipped) const {
    Series series;
    Cells cells = row.start;
    for (std::int64_t column = -sample_.margin; column < row.width; ++column) {
      const Cell cell = cells.next_cell().value_or(Cell{});
      if (column >= skipped) series.add(cell.text);
    }
    return series;
  }

  [[nodiscard]] Labels labels(std::int64_t names) const {
    Labels found;
    found.title_lines = sample_.margin_titles;
    for (const RowSummary& row : Rows(sample_.rows.data(), body_.data())) {
      const bool header =
          !headers_.empty() && &row >= &headers_.front() && &row <= &headers_.back();
      (header ? found.header_lines : found.title_lines).push_back(row.start.line());
    }
    for (std::int64_t i = 1; i <= names; ++i) found.row_name_columns.push_back(sample_.margin + i);
    return found;
  }

  // ---- The heading: rows that cannot be values

  // A line of prose, or one set apart from the table.
  [[nodiscard]] bool is_title(const RowSummary& row, const RowSummary& next) const {
    if (stands_apart(row, next)) return true;
    if (row.filled == 0) return row.cells > 1 || row.first.text.find(' ') != std::string_view::npos;
    return sample_.separator == ',' && text_of(row).find(", ") != std::string_view::npos &&
           text_of(next).find(", ") == std::string_view::npos;
  }

  // Words, of which there is one for each column, or for each but the row names.
  [[nodiscard]] bool at_header_of_words() const {
    const RowSummary& row = body_.front();
    if (!is_wording(row) || body_.size() == 1) return false;
    if (row.width == sample_.width) return true;
    if (row.filled == 0 || (row.cells != body_[1].cells && is_title(row, body_[1]))) return false;
    return row.width + 1 >= sample_.width && row.width <= std::max(sample_.width, body_[1].cells);
  }

  // Empty above the row names and full beside them, as R's write.csv and pandas write a header.
  [[nodiscard]] bool has_empty_corner(const RowSummary& row) const {
    return row.indent > 0 && row.filled > 0 && row.indent + row.filled == row.width &&
           row.width >= sample_.width;
  }

  // Numbers that can only be a header, since their corner is empty, left out or called "id".
  [[nodiscard]] bool at_header_of_numbers() const {
    const RowSummary& row = body_.front();
    const Rows below = body_.subspan(1);
    if (below.empty() || is_wording(row)) return false;
    const bool cornered = has_empty_corner(row);
    const bool cornerless = row.indent == 0 && !is_named(row) && row.width + 1 == below[0].width;
    if (!cornered && !headers_.empty()) return false;
    if (!cornered && !cornerless) return heads_names(row) && row.width == below[0].width;
    if (cornered && (row.texts > 0 || options_.header == true)) return true;

    const Series names = first_column(below);
    const Series labels = series_of(row, row.indent);
    if (names.counts_from(0) && (labels.counts_from(0) || (row.indent == 1 && below.size() > 1))) {
      return true;
    }
    if (!headers_.empty()) return false;
    if (options_.row_names.value_or(is_named(below[0]) || only_first_column_is_quoted(below))) {
      return true;
    }
    return cornered && (labels.counts_from(0) || (labels.counts_from(1) && names.counts_from(1)));
  }

  // Such as "Results, 2024".
  [[nodiscard]] bool at_title_with_numbers() const {
    const RowSummary& row = body_.front();
    return is_named(row) && body_.size() > 1 && headers_.empty() &&
           row.numbers + row.malformed <= row.texts + (row.width != sample_.width ? 1 : 0);
  }

  // The first row left joins the header above it, or else makes that a title.
  void take_header() {
    const RowSummary& row = body_.front();
    const bool joins = !headers_.empty() && &headers_.back() + 1 == &row &&
                       !stands_apart(headers_.back(), row) && headers_.front().width >= row.width;
    headers_ = Rows(joins ? headers_.data() : &row, &row + 1);
  }

  void skip_heading() {
    Rows doubtful;  // from the first row that could be a named row of values as well as a title
    for (; !body_.empty(); body_ = body_.subspan(1)) {
      const RowSummary& row = body_.front();
      const bool wording = is_wording(row);
      if (at_header_of_words() || at_header_of_numbers()) {
        if (options_.header == false) break;
        take_header();
        doubtful = {};
      } else if (!wording && !at_title_with_numbers()) {
        break;
      } else if (doubtful.empty() && body_.size() > 1) {
        const bool lacks_values =
            row.filled == 0 && row.cells > 1 && (!headers_.empty() || !stands_apart(row, body_[1]));
        if (!wording || lacks_values) doubtful = body_;
      }
    }
    if (body_.empty()) fail_without_numbers();
    if (doubtful.empty()) return;
    const RowSummary& last = *(body_.data() - 1);
    if (options_.row_names.value_or(is_named(body_.front()))) {
      body_ = doubtful;
    } else if (headers_.empty() && last.width == body_.front().width) {
      // Words and numbers above numbers, such as "mean,std,25%".
      if (options_.header == false) body_ = doubtful;
      if (options_.header != false) headers_ = Rows(&last, 1);
    }
  }

  // ---- The first row

  [[nodiscard]] Verdict judge_first_row() const {
    const RowSummary& top = body_.front();
    const Rows below = body_.subspan(1);
    if (below.empty()) return Verdict::values;
    const bool named = options_.row_names.value_or(is_named(below[0]));
    if (has_empty_corner(top)) {
      return headers_.empty() || named || corner() > 0 ? Verdict::either : Verdict::values;
    }
    if (!headers_.empty() || top.width != below[0].width) return Verdict::values;
    const bool quoted_alone = top.first.quoted && top.quoted == top.filled &&
                              !below[0].first.quoted && below[0].quoted == 0;
    if (quoted_alone || series_of(top, 0).may_label_columns(count_fractions(below, false))) {
      return Verdict::either;
    }
    if (!named) return Verdict::values;
    const Series labels = series_of(top, 1);
    const bool titled_corner =
        is_named(top) && !names_form_series(top.first.text, below[0].first.text);
    return labels.may_label_columns(count_fractions(below, true)) ||
                   (titled_corner && (labels.is_sorted() || labels.is_whole()))
               ? Verdict::either
               : Verdict::values;
  }

  [[nodiscard]] bool first_row_is_header() const {
    const RowSummary& top = body_.front();
    const Verdict verdict = judge_first_row();
    if (options_.header == false) return false;
    if (options_.header == true && verdict == Verdict::values) {
      // Under a title, a row like all others is not the one that the flag speaks of.
      const bool odd =
          body_.size() > 1 && (top.width != body_[1].width || top.texts > 0 || top.malformed > 0 ||
                               is_named(top) != is_named(body_[1]));
      return headers_.empty() && (&top == sample_.rows.data() || odd);
    }
    if (options_.header == true || verdict == Verdict::values) return options_.header.has_value();
    if (!headers_.empty()) {
      fail(top, fmt::format("{} may be a second row of the header, or values without a row name; "
                            "give --header for the first, or write a name",
                            excerpt(text_of(top))));
    }
    std::int64_t rows = 1;
    for (Cells cells = top.start; cells.next_row();) ++rows;
    ask(fmt::format("{} may be a header or a row of values", excerpt(text_of(top))), "header",
        fmt::format("the matrix has {} and starts at {}", counted(rows - 1, "row"),
                    excerpt(text_of(body_[1]))),
        fmt::format("it has {} and starts at {}", counted(rows, "row"),
                    top.indent > 0 ? "an empty cell" : excerpt(text_of(top))));
  }

  // ---- The first column

  // The columns above which the whole header is empty.
  [[nodiscard]] std::int64_t corner() const {
    if (headers_.empty() || headers_.front().width < body_.front().width) return 0;
    return std::ranges::min(headers_, {}, &RowSummary::indent).indent;
  }

  [[nodiscard]] bool corner_heads_names() const {
    return !has_short_header() && std::ranges::any_of(headers_, heads_names);
  }

  // R's write.table gives the header one cell fewer than the rows.
  [[nodiscard]] bool has_short_header() const {
    return !headers_.empty() && headers_.front().width + 1 == body_.front().width;
  }

  // That header, or a single word above two columns, which may be one.
  [[nodiscard]] const RowSummary* short_heading() const {
    if (has_short_header()) return headers_.data();
    if (!headers_.empty() || body_.data() == sample_.rows.data()) return nullptr;
    const RowSummary& above = *(body_.data() - 1);
    const RowSummary& top = body_.front();
    return above.width == 1 && top.width == 2 && !is_title(above, top) ? &above : nullptr;
  }

  // One column saved with decimal commas has no semicolon to show for it.
  void refuse_decimal_commas(const RowSummary& heading) const {
    if (sample_.separator != ',' || sample_.declared || heading.width > 1) return;
    for (const RowSummary& row : body_) {
      if (row.cells > 2 || !parse_number(text_of(row), Spelling::spreadsheet)) return;
    }
    fail(body_.front(),
         fmt::format("under the single heading {}, {} may be two numbers or one with a decimal "
                     "comma; add a first line 'sep=,' for two, or 'sep=;' for one",
                     excerpt(heading.first.text), excerpt(text_of(body_.front()))));
  }

  [[nodiscard]] Verdict judge_first_column() const {
    const RowSummary& top = body_.front();
    if (corner() > 0 || (is_named(top) && top.cells > 1)) return Verdict::labels;
    if (top.width < 2) return Verdict::values;
    const Series column = first_column(body_);
    const bool numbered = column.counts_from(0) || column.counts_from(1);
    const auto labels_if = [](bool sure) { return sure ? Verdict::labels : Verdict::either; };
    const RowSummary* const heading = short_heading();
    if (only_first_column_is_quoted(body_)) {
      return labels_if(!headers_.empty() || heading != nullptr || (numbered && body_.size() > 1));
    }
    if (corner_heads_names()) {
      return labels_if(numbered || equals_in_any_case(headers_.front().first.text, "unnamed: 0"));
    }
    if (heading != nullptr) {
      refuse_decimal_commas(*heading);
      if (heading->first.text == "V1") return Verdict::labels;
      if (series_of(*heading, 0).counts_from(0)) return labels_if(numbered);
      // Between spaces, or alone, words may as well be a title.
      if (sample_.separator != ' ' && heading->width > 1) {
        return labels_if(numbered && body_.size() > 1);
      }
      if (column.is_whole() && (numbered || count_fractions(body_, true) > 0)) {
        return Verdict::either;
      }
    }
    if (!headers_.empty() && column.may_label_rows(count_fractions(body_, true)))
      return Verdict::either;
    // pandas numbers the rows from 0. Where the first row counts from that 0, --no-header covers
    // it.
    const bool answered = options_.header == false && series_of(top, 0).counts_from(0);
    return column.counts_from(0) && !answered ? Verdict::either : Verdict::values;
  }

  [[nodiscard]] bool first_column_is_names() const {
    if (options_.row_names) return *options_.row_names;
    const Verdict verdict = judge_first_column();
    if (verdict != Verdict::either) return verdict == Verdict::labels;
    const RowSummary& top = body_.front();
    std::string names;
    for (const RowSummary& row : body_.first(std::min<std::size_t>(body_.size(), 3))) {
      names += (names.empty() ? "" : ", ") + excerpt(row.first.text);
    }
    ask(fmt::format("the first column ({}{}) may hold row names or values", names,
                    body_.size() > 3 ? ", ..." : ""),
        "row-names",
        fmt::format("the matrix has {} and starts at {}", counted(top.width - 1, "column"),
                    excerpt(top.second.text)),
        fmt::format("it has {} and starts at {}", counted(top.width, "column"),
                    excerpt(top.first.text)));
  }

  // pandas leaves a cell empty for each level of its index, but fractions only lack a label.
  [[nodiscard]] std::int64_t name_columns() const {
    const bool fractions = std::any_of(body_.begin(), body_.end(), [](const RowSummary& row) {
      return classify(row.second.text) == Content::number && !is_whole(row.second.text);
    });
    return fractions ? 1 : std::max<std::int64_t>(corner(), 1);
  }

  const Source& source_;
  const Sample& sample_;
  const LabelOptions& options_;
  Rows headers_;  // the first is the widest
  Rows body_;     // the rows not yet known to be heading
};

}  // namespace

TableLayout find_layout(const Source& text, char usual, const LabelOptions& options) {
  const Sample sample = take_sample(text, usual);
  return Finder(text, sample, options).find();
}

}  // namespace tessera::cli::formats
