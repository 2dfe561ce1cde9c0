#include "csv_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "characters.hpp"
#include "csv_sample.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

using Rows = std::span<const RowSummary>;

std::string_view text_of(const RowSummary& row) {
  std::string_view rest = row.start.rest();
  return take_line(rest);
}

// What people and programs write above a column of row names.
bool heads_names(const Cell& cell) {
  for (const std::string_view name : {"#", "id", "idx", "index", "row", "name", "row.names",
                                      "rownames", "rowname", "unnamed: 0"}) {
    if (equals_in_any_case(cell.text, name)) return true;
  }
  return false;
}

bool is_name(const RowSummary& row) { return row.first_content == Content::text; }

bool first_column_counts_from(Rows rows, std::int64_t first) {
  return std::all_of(rows.begin(), rows.end(),
                     [&](const RowSummary& row) { return parse_count(row.first.text) == first++; });
}

// R quotes row names, also numeric ones, and never values.
bool only_first_column_is_quoted(Rows rows) {
  return std::all_of(rows.begin(), rows.end(), [](const RowSummary& row) {
    return row.first.quoted && row.first.text.find(',') == std::string_view::npos &&
           row.filled > 0 && row.quoted == 0;
  });
}

// A row without numbers, unless it is a row of missing values.
bool is_wording(const RowSummary& row) {
  if (row.first_content == Content::number || row.first_content == Content::malformed) return false;
  return row.numbers + row.malformed == 0 && (row.texts > 0 || (is_name(row) && row.filled == 0));
}

class Finder {
 public:
  Finder(const Source& source, const Sample& sample)
      : source_(source), sample_(sample), body_(sample.rows) {}

  TableLayout find() {
    skip_heading();
    const RowSummary& top = body_.front();
    TableLayout layout{top.start, sample_.separator, sample_.declared, sample_.margin, names_};
    if (names_ == 0 && has_row_names()) {
      layout.names = 1;
      layout.names_must_be_text = is_name(top) && !header_marks_names();
    }
    if (header_ == nullptr || header_->width < top.width - layout.names) {
      refuse_numeric_header(layout.names);
    }

    // Empty cells at a row's end are trailing separators, unless other rows fill them.
    const RowSummary* widest = &top;
    for (const RowSummary& row : sample_.rows) {
      const bool counts = &row == header_ || &row > &top;
      if (counts && row.width > widest->width && row.width <= top.cells) widest = &row;
    }
    layout.columns = std::max<std::int64_t>(widest->width - layout.names, 1);
    layout.width_line = widest->start.line();
    return layout;
  }

 private:
  [[noreturn]] void fail(const RowSummary& row, std::string_view message) const {
    source_.fail(row.start.line(), message);
  }

  // Whether the first row left is a header whose corner stands above row names, as R's write.csv
  // and pandas write it. Its labels may be numbers.
  [[nodiscard]] bool at_corner_header() const {
    const RowSummary& row = body_.front();
    const Rows below = body_.subspan(1);
    if (below.empty() || row.filled == 0 || row.width < sample_.width) return false;
    if (row.indent == 0) return header_ == nullptr && heads_names(row.first) && row.texts == 0;
    if (row.indent + row.filled != row.width) return false;
    if (row.texts > 0) return true;
    if (names_ > 0) return false;
    if (row.counts_from == 0 || is_name(below.front()) || only_first_column_is_quoted(below)) {
      return true;
    }
    if (header_ != nullptr) return false;
    const bool numbered = (below.size() > 1 && first_column_counts_from(below, 0)) ||
                          (row.counts_from == 1 && first_column_counts_from(below, 1));
    if (numbered && row.indent == 1) return true;
    fail(row,
         "the first cell is empty, so this is either a header above row names or a row with a "
         "missing value; write 'id' there for a header, or else a number or nan");
  }

  // R's write.table omits the corner, and quotes even labels that are numbers.
  [[nodiscard]] bool at_short_quoted_header() const {
    const RowSummary& row = body_.front();
    return body_.size() > 1 && row.first.quoted && row.quoted == row.filled &&
           row.width + 1 == body_[1].width && only_first_column_is_quoted(body_.subspan(1));
  }

  [[nodiscard]] bool second_column_has_fractions() const {
    return std::any_of(body_.begin(), body_.end(), [](const RowSummary& row) {
      return classify(row.second.text) == Content::number && !is_whole(row.second.text);
    });
  }

  // A title such as "Results, 2024".
  [[nodiscard]] bool at_title_with_numbers() const {
    const RowSummary& row = body_.front();
    const std::int64_t figures = row.numbers + row.malformed;
    return is_name(row) && body_.size() > 1 && header_ == nullptr &&
           figures <= row.texts + (row.width != sample_.width ? 1 : 0);
  }

  void skip_heading() {
    Rows doubtful;  // from the first row that could be a named row of values as well as a title
    for (; !body_.empty(); body_ = body_.subspan(1)) {
      const RowSummary& row = body_.front();
      if (at_corner_header() || at_short_quoted_header()) {
        names_ = std::max<std::int64_t>(row.indent, 1);
      } else if (!is_wording(row) && !at_title_with_numbers()) {
        break;
      } else if (!is_wording(row) || (row.filled == 0 && row.cells > 1 && header_ != nullptr)) {
        if (doubtful.empty()) doubtful = body_;
        continue;
      }
      above_ = &row;
      if (row.filled > 0 ? row.width + 1 >= sample_.width : sample_.width == 1) {
        header_ = &row;
        doubtful = {};
      }
    }
    if (body_.empty()) fail_without_numbers();
    // pandas leaves a cell empty for each level of its index, but fractions only lack a label.
    if (names_ > 1 && second_column_has_fractions()) names_ = 1;
    if (!doubtful.empty() && is_name(body_.front())) body_ = doubtful;
    if (header_ != nullptr && names_ == 0 && header_->width != body_.front().width &&
        is_title(*header_)) {
      header_ = nullptr;
    }
  }

  [[noreturn]] void fail_without_numbers() const {
    if (sample_.rows.empty()) source_.fail("it holds no numbers, only empty lines and comments");
    const RowSummary& last = sample_.rows.back();
    fail(last, fmt::format("there is no row of numbers up to here; this line is {}",
                           excerpt(text_of(last))));
  }

  // A line of prose, or one set apart from the table.
  [[nodiscard]] bool is_title(const RowSummary& row) const {
    if (row.last_line + 1 < body_.front().start.line() && &row == above_) return true;
    if (row.filled == 0) return row.cells > 1 || row.first.text.find(' ') != std::string_view::npos;
    return sample_.separator == ',' && text_of(row).find(", ") != std::string_view::npos &&
           text_of(body_.front()).find(", ") == std::string_view::npos;
  }

  [[nodiscard]] bool header_marks_names() const {
    return header_ != nullptr &&
           (header_->width + 1 == body_.front().width || heads_names(header_->first));
  }

  [[nodiscard]] bool has_row_names() const {
    const RowSummary& top = body_.front();
    if (is_name(top)) return top.cells > 1;
    if (top.width < 2) return false;
    if (only_first_column_is_quoted(body_) &&
        (above_ != nullptr ? above_->first.quoted
                           : body_.size() > 1 && first_column_counts_from(body_, 1))) {
      return true;
    }
    if (header_ != nullptr && header_->width == top.width) return has_numbered_rows();
    if (header_ != nullptr && header_->width + 1 == top.width) return has_unheaded_names(*header_);
    if (above_ != nullptr && above_->width == 1 && top.width == 2 && !is_title(*above_)) {
      refuse_decimal_commas();
      return has_unheaded_names(*above_);
    }
    return false;
  }

  [[nodiscard]] bool has_numbered_rows() const {
    if (!heads_names(header_->first)) return false;
    if (first_column_counts_from(body_, 0) || first_column_counts_from(body_, 1) ||
        equals_in_any_case(header_->first.text, "unnamed: 0")) {
      return true;
    }
    fail(*header_,
         fmt::format("the column {} may hold row names or values; empty this cell if they "
                     "are names, or else rename it",
                     excerpt(header_->first.text)));
  }

  // R's write.table gives the header one cell fewer than the rows, and a title may have that too.
  [[nodiscard]] bool has_unheaded_names(const RowSummary& header) const {
    const bool numbered = first_column_counts_from(body_, 1);
    const bool prose = sample_.separator == ' ' || header.width == 1;
    if (header.first.text == "V1" || (numbered && !prose && body_.size() > 1)) return true;
    if (prose && (!numbered || body_.size() == 1)) return false;
    fail(header, fmt::format("{} has one cell fewer than the rows, so their first column may hold "
                             "row names; start it with an empty cell if so, or with '# ' if not",
                             excerpt(text_of(header))));
  }

  // One column saved with decimal commas has no semicolon to show for it.
  void refuse_decimal_commas() const {
    if (sample_.separator != ',' || sample_.declared) return;
    for (const RowSummary& row : body_) {
      if (row.cells > 2 || !parse_number(text_of(row), Spelling::spreadsheet)) return;
    }
    fail(body_.front(),
         fmt::format("under the single heading {}, {} may be two numbers or one with a decimal "
                     "comma; add a first line 'sep=,' for two, or 'sep=;' for one",
                     excerpt(above_->first.text), excerpt(text_of(body_.front()))));
  }

  // pandas labels columns 0, 1, 2 unless told otherwise, and people label them with years.
  void refuse_numeric_header(std::int64_t names) const {
    const RowSummary& top = body_.front();
    const Rows below = body_.subspan(1);
    if (below.empty() || top.width - names < 2 || top.wholes != top.width - 1) return;
    const bool fractions = std::all_of(below.begin(), below.end(), [&](const RowSummary& row) {
      return row.wholes == 0 && (names > 0 || !is_whole(row.first.text));
    });
    bool suspect = false;
    if (names > 0) {
      suspect =
          is_name(top) && top.counts_from && (fractions || may_be_labels(*top.counts_from, true));
    } else if (const auto first = parse_count(top.first.text)) {
      suspect =
          (top.counts_from && *top.counts_from - 1 == *first && may_be_labels(*first, fractions)) ||
          (top.first.quoted && top.quoted == top.filled && !below.front().first.quoted &&
           below.front().quoted == 0);
    }
    if (!suspect) return;
    fail(top, fmt::format("{} may be a header or a row of values; start it with '# ' if it is a "
                          "header, or else write {} as {}.0",
                          excerpt(text_of(top)), excerpt(top.second.text),
                          top.second.text.substr(0, 48)));
  }

  const Source& source_;
  const Sample& sample_;
  Rows body_;                           // the rows not yet known to be heading
  const RowSummary* above_ = nullptr;   // the last row of the heading
  const RowSummary* header_ = nullptr;  // the last one that is wide enough to label the columns
  std::int64_t names_ = 0;              // as the header's corner says
};

}  // namespace

bool may_be_labels(std::int64_t first, bool fractions_below) {
  return (first == 0 && fractions_below) || (first >= 1900 && first <= 2100);
}

TableLayout find_layout(const Source& text, char usual) {
  const Sample sample = take_sample(text.bytes, usual);
  return Finder(text, sample).find();
}

}  // namespace tessera::cli::formats
