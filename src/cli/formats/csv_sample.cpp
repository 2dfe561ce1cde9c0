#include "csv_sample.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "characters.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

void count_cell(RowSummary& row, const Cell& cell) {
  const Content content = classify(cell.text);
  row.numbers += content == Content::number ? 1 : 0;
  row.malformed += content == Content::malformed ? 1 : 0;
  row.texts += content == Content::text ? 1 : 0;
  row.wholes += is_whole(cell.text) ? 1 : 0;
  row.quoted += cell.quoted ? 1 : 0;
  if (row.filled == 0) row.second = cell;
  ++row.filled;
}

RowSummary summarise(Cells& cells, std::int64_t margin) {
  RowSummary row{cells};
  for (std::int64_t i = 0; i < margin && cells.next_cell(); ++i) {
  }
  while (const auto cell = cells.next_cell()) {
    if (++row.cells == 1) row.first = *cell;
    if (cell->text.empty()) {
      if (row.width == 0) ++row.indent;
      continue;
    }
    row.width = row.cells;
    if (row.cells > 1) count_cell(row, *cell);
  }
  row.first_content = classify(row.first.text);
  row.last_line = cells.line();
  return row;
}

std::vector<RowSummary> first_rows(Cells cells, std::int64_t margin) {
  constexpr std::size_t most_rows = 1000;
  constexpr std::size_t enough_bytes = std::size_t{1} << 18;
  const std::size_t size = cells.rest().size();
  std::vector<RowSummary> rows;
  while (rows.size() < most_rows &&
         (rows.size() < fewest_sampled_rows || size - cells.rest().size() < enough_bytes) &&
         cells.next_row()) {
    rows.push_back(summarise(cells, margin));
  }
  return rows;
}

struct Fit {
  std::int64_t score = 0;
  std::int64_t width = 0;
};

// The right separator yields rows of one width that are full of numbers. A separator that is absent
// gets no credit unless it is the usual one, or ragged "1,2" and "3" would pass as 1.2 and 3.
Fit measure(const std::vector<RowSummary>& rows, bool may_be_absent) {
  std::map<std::int64_t, std::int64_t> scores;
  for (const RowSummary& row : rows) {
    if (row.cells < 2 && !may_be_absent) continue;
    scores[row.width] += row.numbers - row.malformed;
    if (row.first_content == Content::number) ++scores[row.width];
  }
  Fit best;
  for (const auto& [width, score] : scores) {
    if (score > best.score) best = {score, width};
  }
  return best;
}

// Removes a first line such as "sep=;", which Excel reads and some programs write.
std::optional<char> take_declaration(std::string_view& text) {
  std::string_view rest = text;
  std::string_view line = take_line(rest);
  if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
  if (line.size() < 5 || !equals_in_any_case(line.substr(0, 4), "sep=") || line[4] == '"' ||
      line.find_first_not_of(line[4], 4) != std::string_view::npos) {
    return std::nullopt;
  }
  text = rest;
  return line[4];
}

// Of a row that was cut at its commas.
bool may_be_one_number(const RowSummary& row) {
  return row.cells == 1 || parse_number(trim(row.text()), Spelling::spreadsheet);
}

bool heads_one_column(const RowSummary& row, const RowSummary& next) {
  return row.cells == 1 && next.cells == 2 && !row.is_title_of(next);
}

char find_separator(const Source& source, char usual) {
  const std::string_view text = source.bytes;
  char best = usual;
  std::int64_t best_score = 0;
  // On a tie the earlier wins: commas and spaces also occur inside cells.
  for (const char separator : {';', '\t', ',', '|', ' '}) {
    if (separator != usual && text.find(separator) == std::string_view::npos) continue;
    const std::vector<RowSummary> rows = first_rows(Cells(text, separator, 1), 0);
    const Fit fit = measure(rows, separator == usual);
    // Rows such as "1,5" are one column with decimal commas in a .tsv file, and two in a .csv. They
    // may be either in a .txt, or under a single cell.
    const bool decimal_commas =
        separator == ',' && fit.width == 2 && std::ranges::all_of(rows, may_be_one_number);
    if (decimal_commas &&
        (usual == ' ' ||
         (usual == ',' && std::ranges::adjacent_find(rows, heads_one_column) != rows.end()))) {
      source.fail(rows.back().start.line(),
                  fmt::format("{} may be two numbers or one with a decimal comma; add a first line "
                              "'sep=,' for two, or 'sep=;' for one",
                              excerpt(rows.back().text())));
    }
    if (fit.score > best_score && !(decimal_commas && usual != ',')) {
      best = separator;
      best_score = fit.score;
    }
  }
  return best;
}

// A title may stand left of the table. One row alone cannot tell a margin from a missing value.
std::int64_t find_margin(const std::vector<RowSummary>& rows) {
  std::int64_t margin = std::numeric_limits<std::int64_t>::max();
  std::size_t witnesses = 0;
  for (const RowSummary& row : rows) {
    if (witnesses == 0 && row.width == 1 && row.first_content == Content::text) continue;
    margin = std::min(margin, row.indent);
    ++witnesses;
  }
  return witnesses >= 2 ? margin : 0;
}

}  // namespace

Content classify(std::string_view cell) {
  if (parse_number(cell, Spelling::spreadsheet) || !group_mark(cell).empty())
    return Content::number;
  if (parse_complex(cell, Spelling::spreadsheet)) return Content::number;
  if (is_missing(cell)) return Content::missing;
  return resembles_number(cell) ? Content::malformed : Content::text;
}

std::string_view RowSummary::text() const {
  std::string_view rest = start.rest();
  return take_line(rest);
}

bool RowSummary::is_wording() const {
  if (first_content == Content::number || first_content == Content::malformed) return false;
  return numbers + malformed == 0 && (texts > 0 || (is_named() && filled == 0));
}

bool RowSummary::is_mostly_words(std::int64_t table_width) const {
  return is_named() && numbers + malformed <= texts + (width != table_width ? 1 : 0);
}

bool RowSummary::is_title_of(const RowSummary& next) const {
  if (!adjoins(next)) return true;
  if (filled == 0) return cells > 1 || first.text.find(' ') != std::string_view::npos;
  return text().find(", ") != std::string_view::npos &&
         next.text().find(", ") == std::string_view::npos;
}

Sample take_sample(const Source& source, char usual) {
  std::string_view text = source.bytes;
  Sample sample;
  const std::optional<char> declared = take_declaration(text);
  sample.declared = declared.has_value();
  sample.separator = declared ? *declared : find_separator(source, usual);
  const Cells start(text, sample.separator, declared ? 2 : 1);
  sample.rows = first_rows(start, 0);
  sample.margin = find_margin(sample.rows);
  if (sample.margin > 0) {
    sample.rows = first_rows(start, sample.margin);
    const auto table = std::find_if(sample.rows.begin(), sample.rows.end(),
                                    [](const RowSummary& row) { return row.width > 0; });
    for (const RowSummary& title : std::span(sample.rows.begin(), table)) {
      sample.margin_titles.push_back(title.start.line());
    }
    sample.rows.erase(sample.rows.begin(), table);
  }
  sample.width = measure(sample.rows, true).width;
  return sample;
}

}  // namespace tessera::cli::formats
