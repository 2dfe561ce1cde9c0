// One rule finds the header and the row names. Words are labels. Numbers are labels if their writer
// marked the corner and the names confirm it, values if nothing suggests labels, and else doubtful.
// A flag decides; without one, a doubt is a refusal.
#include "csv_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "characters.hpp"
#include "csv_sample.hpp"
#include "csv_series.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

enum class Verdict { values, doubtful, labels };

Verdict labels_if(bool confirmed) { return confirmed ? Verdict::labels : Verdict::doubtful; }
Verdict doubtful_if(bool suspect) { return suspect ? Verdict::doubtful : Verdict::values; }

// What stands above the first column, in a row that would be the header.
enum class Corner { filled, id, empty, missing };

Corner corner_of(const RowSummary& row, const RowSummary& below) {
  constexpr std::array ids{"#",    "id",        "idx",      "index",   "row",
                           "name", "row.names", "rownames", "rowname", "unnamed: 0"};
  const auto is_first = [&](const char* id) { return equals_in_any_case(row.first.text, id); };
  if (row.width + 1 == below.width && row.indent == 0) return Corner::missing;
  if (row.width < below.width) return Corner::filled;
  const bool labelled = row.texts > 0 || row.indent + row.filled == row.width;
  if (row.indent > 0 && labelled) return Corner::empty;
  const bool id = row.width == below.width && std::ranges::any_of(ids, is_first);
  return id ? Corner::id : Corner::filled;
}

// These also head the coordinates of a sparse matrix or vector, which are values.
bool may_head_coordinates(const RowSummary& row) {
  return std::ranges::any_of(std::array{"idx", "index", "row"}, [&](const char* word) {
    return equals_in_any_case(row.first.text, word);
  });
}

// Removes a cell from a line in which each single space is a separator.
std::string_view take_spaced_cell(std::string_view& line) {
  std::size_t end = 0;
  for (bool quoted = false; end < line.size() && (quoted || line[end] != ' '); ++end)
    quoted = quoted != (line[end] == '"');
  const std::string_view cell = line.substr(0, end);
  line.remove_prefix(std::min(end + 1, line.size()));
  return cell;
}

std::int64_t count_spaces(const RowSummary& row) {
  std::int64_t count = 0;
  bool quoted = false;
  for (const char letter : row.text()) {
    quoted = quoted != (letter == '"');
    count += letter == ' ' && !quoted ? 1 : 0;
  }
  return count;
}

// pandas puts one space between cells, and nothing for a NaN, which a run of spaces hides. It shows
// where the header and all rows have as many spaces, and a label has nothing below it.
void refuse_hidden_cells(const Source& source, const Sample& sample) {
  if (sample.rows.empty() || (sample.separator != ' ' && sample.width > 1)) return;
  const std::int64_t spaces = count_spaces(sample.rows.back());
  std::size_t count = 1;
  while (count < sample.rows.size() &&
         count_spaces(sample.rows[sample.rows.size() - 1 - count]) == spaces) {
    ++count;
  }
  const Rows table = Rows(sample.rows).last(count);
  const RowSummary& header = table.front();
  if (!header.is_wording() && !series_of(header, 0, 0).counts_from(0)) return;
  if (header.text().find("  ") != std::string_view::npos) return;  // The table is aligned.
  for (const RowSummary& row : table.subspan(1)) {
    std::string_view cells = row.text();
    for (std::string_view labels = header.text(); !labels.empty();) {
      const std::string_view label = take_spaced_cell(labels);
      if (!take_spaced_cell(cells).empty() || label.empty()) continue;
      source.fail(row.start.line(),
                  fmt::format("with one space between cells, as in line {0}, the cell under {1} is "
                              "empty, so its value is missing; write a number or nan there. If "
                              "line {0} is no header, put '# ' before it or align it",
                              header.start.line(), excerpt(label)));
    }
  }
}

class Finder {
 public:
  Finder(const Source& source, const Sample& sample, const LabelOptions& options)
      : source_(source), sample_(sample), options_(options), body_(sample.rows) {}

  TableLayout find() {
    if (body_.empty()) source_.fail("it holds no numbers, only empty lines and comments");
    skip_heading();
    if (are_named(body_)) take_back_named_rows();
    const RowSummary& top = body_.front();
    Corner corner = header_.empty() ? Corner::filled : corner_of(header_.front(), top);
    if (header_.size() > 1 && corner_of(header_.back(), top) == Corner::id) corner = Corner::id;
    TableLayout layout{top.start, sample_.separator, sample_.declared, sample_.margin};
    if (has_row_names(corner)) layout.names = corner == Corner::empty ? index_levels() : 1;
    layout.names_must_be_text = top.is_named() && !options_.row_names && corner == Corner::filled;

    // Empty cells at a row's end are trailing separators, unless other rows fill them.
    const RowSummary* widest = &top;
    Labels& labels = layout.labels;
    labels.title_lines = sample_.margin_titles;
    for (const RowSummary& row : sample_.rows) {
      const bool header = !header_.empty() && &row >= &header_.front() && &row <= &header_.back();
      if (&row < &top)
        (header ? labels.header_lines : labels.title_lines).push_back(row.start.line());
      const bool wider = row.width > widest->width && row.width <= top.cells;
      if (wider && (header || &row > &top)) widest = &row;
    }
    layout.columns = std::max<std::int64_t>(widest->width - layout.names, 1);
    layout.width_line = widest->start.line();
    for (std::int64_t i = 1; i <= layout.names; ++i) {
      labels.row_name_columns.push_back(sample_.margin + i);
    }
    return layout;
  }

 private:
  [[nodiscard]] bool are_named(Rows rows) const {
    return options_.row_names.value_or(rows.front().is_named());
  }

  // Passes titles and header rows, and stops at the first row that may hold values.
  void skip_heading() {
    for (; !body_.empty(); body_ = body_.subspan(1)) {
      const RowSummary& row = body_.front();
      const bool last = body_.size() == 1;
      const bool words =
          row.is_wording() || (!last && header_.empty() && row.is_mostly_words(sample_.width));
      if (words && (last || !words_fit_columns())) continue;
      if (!is_header(words ? Verdict::labels : judge_row())) break;
      const bool joins =
          !header_.empty() && header_.back().adjoins(row) && header_.front().width >= row.width;
      header_ = Rows(joins ? header_.data() : &row, &row + 1);
    }
    if (body_.empty()) {
      const RowSummary& last = sample_.rows.back();
      source_.fail(last.start.line(),
                   "there is no row of numbers up to here; this line is " + excerpt(last.text()));
    }
  }

  // Among named rows, what passed for a title may be one of them, with faulty values.
  void take_back_named_rows() {
    const Rows titles(header_.empty() ? sample_.rows.data() : &header_.back() + 1, body_.data());
    const auto faulty = std::ranges::find_if(titles, [&](const RowSummary& row) {
      if (row.filled == 0) return row.cells > 1 && (!header_.empty() || row.adjoins(*(&row + 1)));
      return !row.is_wording() && (row.texts == 0 || row.width == sample_.width);
    });
    if (faulty != titles.end()) body_ = Rows(&*faulty, &body_.back() + 1);
  }

  // A header has a word for each column, or for each but that of the row names.
  [[nodiscard]] bool words_fit_columns() const {
    const RowSummary& row = body_.front();
    const Rows below = body_.subspan(1);
    if (!row.is_wording()) return row.width == sample_.width && !are_named(below);
    if (row.width >= sample_.width) return row.width <= std::max(sample_.width, below[0].cells);
    if (row.width + 1 < sample_.width || row.is_title_of(below[0])) return false;
    return !short_by_chance(row) ||
           (options_.header != false && options_.row_names.value_or(may_be_names(below)));
  }

  // One cell, or bare words between spaces, may be a title that only happens to lack a corner.
  // Not so the labels that R and pandas make up.
  [[nodiscard]] bool short_by_chance(const RowSummary& row) const {
    if (row.first.text == "V1" || row.first.text == "0") return false;
    return row.width == 1 || row.cells > row.width || sample_.separator == ' ';
  }

  [[nodiscard]] Verdict judge_row() const {
    const RowSummary& row = body_.front();
    const Rows below = body_.subspan(1);
    if (below.empty()) return Verdict::values;
    const Corner corner = corner_of(row, below[0]);
    if (corner == Corner::empty && row.texts > 0) return Verdict::labels;
    const bool named = are_named(below);
    const Series names = first_column(below);
    const Series labels = series_of(row, sample_.margin, row.indent);
    const bool numbered = row.indent == 1 && below.size() > 1 &&
                          (names.counts_from(0) || (names.counts_from(1) && labels.counts_from(1)));
    if (!header_.empty()) {  // only the levels of a MultiIndex continue a header with numbers
      if (corner != Corner::empty || !(named || header_.front().indent > 0)) return Verdict::values;
      return labels_if(numbered);
    }
    if (corner == Corner::filled) {
      return doubtful_if(looks_like_header(row, below, named, sample_.margin));
    }
    if (corner == Corner::id) return Verdict::labels;
    const bool confirmed =
        named || only_first_column_is_quoted(below) || numbered || labels.counts_from(0);
    if (corner == Corner::empty) return labels_if(confirmed);
    // A short row of values is a fault, which the reader reports.
    return confirmed && !row.is_named() ? Verdict::labels : Verdict::values;
  }

  [[nodiscard]] Verdict judge_column(Corner corner) const {
    const RowSummary& top = body_.front();
    if (corner == Corner::empty || (top.is_named() && top.cells > 1)) return Verdict::labels;
    if (top.width < 2) return Verdict::values;
    const Series names = first_column(body_);
    const bool numbered = names.counts_from(0) ||
                          (names.counts_from(1) && (body_.size() > 1 || corner == Corner::id));
    if (only_first_column_is_quoted(body_)) return labels_if(numbered || !header_.empty());
    if (corner != Corner::filled) {
      const RowSummary& header = header_.front();
      const bool counted = numbered && std::ranges::none_of(header_, may_head_coordinates);
      const bool confirmed = counted || header.first.text == "V1" ||
                             header.first.text == "Unnamed: 0";  // R's and pandas' own words
      return labels_if(confirmed && (corner == Corner::id || !short_by_chance(header)));
    }
    // Where the first row counts from the same 0, --no-header has called that a value.
    const bool answered =
        options_.header == false && series_of(top, sample_.margin, 0).counts_from(0);
    return doubtful_if((names.counts_from(0) && !answered) ||
                       (!header_.empty() && names.may_label_rows(count_fractions(body_, true))));
  }

  // pandas leaves a cell empty for each level of its index, but fractions only lack a label.
  [[nodiscard]] std::int64_t index_levels() const {
    const bool fractions = std::ranges::any_of(body_, [](const RowSummary& row) {
      return classify(row.second.text) == Content::number && !is_whole(row.second.text);
    });
    const std::int64_t empty = std::ranges::min(header_, {}, &RowSummary::indent).indent;
    return fractions || empty == 0 ? 1 : empty;
  }

  [[nodiscard]] bool is_header(Verdict verdict) const {
    const RowSummary& row = body_.front();
    if (verdict == Verdict::values) {
      // Words right above may be the header that the flag means, however many they are.
      const RowSummary* above = &row == sample_.rows.data() ? nullptr : &row - 1;
      return options_.header == true && header_.empty() &&
             !row.start.follows_commented_header(row.width) &&
             !(above != nullptr && above->adjoins(row) &&
               (above->width > 1 || above->cells + 1 == row.width));
    }
    if (options_.header || verdict == Verdict::labels) return options_.header.value_or(true);
    if (!header_.empty()) {
      source_.fail(row.start.line(), excerpt(row.text()) +
                                         " may be a second row of the header, or values without a "
                                         "row name; give --header for the first, or write a name");
    }
    std::int64_t rows = 1;
    for (Cells cells = row.start; cells.next_row();) ++rows;
    ask(excerpt(row.text()) + " may be a header or a row of values", "header", rows, "row",
        excerpt(body_[1].text()), row.indent > 0 ? "an empty cell" : excerpt(row.text()));
  }

  [[nodiscard]] bool has_row_names(Corner corner) const {
    if (options_.row_names) return *options_.row_names;
    const Verdict verdict = judge_column(corner);
    if (verdict != Verdict::doubtful) return verdict == Verdict::labels;
    const RowSummary& top = body_.front();
    ask("the first column may hold row names or values", "row-names", top.width, "column",
        excerpt(top.second.text), excerpt(top.first.text));
  }

  // `count` includes the row or column in question.
  [[noreturn]] void ask(std::string_view question, std::string_view flag, std::int64_t count,
                        std::string_view noun, std::string_view start_with,
                        std::string_view start_without) const {
    source_.fail(body_.front().start.line(),
                 fmt::format("{0}: with --{1} the matrix has {2} {3}{4} and starts at {5}, and "
                             "with --no-{1} it has {6} {3}s and starts at {7}. Give one of the "
                             "two; --{1}={8} or --no-{1}={8} is for this operand alone",
                             question, flag, count - 1, noun, count == 2 ? "" : "s", start_with,
                             count, start_without, options_.operand));
  }

  const Source& source_;
  const Sample& sample_;
  const LabelOptions& options_;
  Rows header_;  // its first row is the widest
  Rows body_;    // the rows not yet known to be titles or header
};

}  // namespace

TableLayout find_layout(const Source& text, char usual, const LabelOptions& options) {
  const Sample sample = take_sample(text, usual);
  refuse_hidden_cells(text, sample);
  return Finder(text, sample, options).find();
}

}  // namespace tessera::cli::formats
