#include "csv_cells.hpp"

#include <algorithm>

#include "characters.hpp"

namespace tessera::cli::formats {
namespace {

// A bare # is not enough: it also opens #N/A, and heads a column of row numbers.
bool is_comment(std::string_view text) {
  const std::size_t end = std::min(text.size(), text.find_first_not_of('#'));
  return end > 0 && (end == text.size() || text[end] == ' ' || (end == 1 && is_line_end(text[1])));
}

}  // namespace

bool Cells::ends_cell(std::size_t at) const {
  if (at == rest_.size()) return true;
  const char c = rest_[at];
  return c == separator_ || is_line_end(c) || (c == '\t' && separator_ == ' ');
}

std::size_t Cells::skip_padding(std::size_t at) const {
  while (!ends_cell(at) && is_blank(rest_[at])) ++at;
  return at;
}

void Cells::finish_row() {
  while (next_cell()) {
  }
  take_line(rest_);
  ++line_;
}

bool Cells::next_row() {
  if (started_) finish_row();
  started_ = true;
  gap_ = 0;
  passed_line_ = line_;
  for (const std::string_view start = rest_; !rest_.empty(); finish_row()) {
    passed_ = start.substr(0, start.size() - rest_.size());
    more_cells_ = !is_comment(rest_.substr(skip_padding(0)));
    Cells probe = *this;
    std::size_t count = 0;
    bool quoted = false;
    while (const auto cell = probe.next_cell()) {
      if (!cell->text.empty()) return true;
      quoted = cell->quoted;
      ++count;
    }
    // This is how a missing value is written in a table of one column.
    if (count == 1 && quoted) return true;
    if (count > 1 && gap_ == 0) gap_ = line_;
  }
  more_cells_ = false;
  return false;
}

std::int64_t Cells::gap(std::int64_t width) const {
  if (gap_ != 0 || separator_ != ' ' || width < 2) return gap_;
  std::int64_t number = passed_line_;
  for (std::string_view rest = passed_; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    if (std::ssize(line) + 1 == width && line.find_first_not_of(' ') == std::string_view::npos)
      return number;
  }
  return 0;
}

bool Cells::follows_commented_header(std::int64_t width) const {
  std::string_view line;
  for (std::string_view rest = passed_; !rest.empty();) line = take_line(rest);
  if (!is_comment(line)) return false;
  line.remove_prefix(std::min(line.size(), line.find_first_not_of('#')));
  // Above one column, several words are a sentence.
  Cells labels(line, width == 1 ? ' ' : separator_, 0);
  if (!labels.next_row()) return false;
  while (labels.next_cell()) --width;
  return width == 0;
}

// Of a cell without quotes. Looking ahead is bounded, or passes one word.
std::size_t Cells::plain_length() const {
  const auto end_from = [this](std::size_t at) {
    while (!ends_cell(at)) ++at;
    return at;
  };
  if (rest_.starts_with('(')) {
    constexpr std::size_t longest_pair = 128;
    const std::size_t close = rest_.substr(0, longest_pair).find_first_of("()\r\n", 1);
    if (close != std::string_view::npos && rest_[close] == ')' &&
        ends_cell(skip_padding(close + 1))) {
      return end_from(close + 1);
    }
  }
  const std::size_t end = end_from(0);
  const std::string_view next = rest_.substr(end, 3);
  if (separator_ != ' ' || (next != " + " && next != " - ")) return end;
  const std::size_t sum = end_from(end + next.size());
  return rest_[sum - 1] == 'm' || rest_[sum - 1] == 'i' || rest_[sum - 1] == 'j' ? sum : end;
}

// A failed search ends at the next unpaired quote, which is where the next search would start, so
// no byte is searched more than twice.
std::optional<Cell> Cells::take_quoted() {
  std::size_t close = rest_.find('"', 1);
  while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) {
    close = rest_.find('"', close + 2);
  }
  if (close == std::string_view::npos) return std::nullopt;
  const std::size_t end = skip_padding(close + 1);
  if (!ends_cell(end)) return std::nullopt;
  const std::string_view inside = rest_.substr(1, close - 1);
  for (std::size_t i = 1; i < close; ++i) {
    if (rest_[i] == '\n' || (rest_[i] == '\r' && rest_[i + 1] != '\n')) ++line_;
  }
  rest_.remove_prefix(end);
  return Cell{trim(inside), true};
}

std::optional<Cell> Cells::next_cell() {
  if (!more_cells_) return std::nullopt;
  rest_.remove_prefix(separator_ == ' ' ? std::min(rest_.size(), rest_.find_first_not_of(" \t"))
                                        : skip_padding(0));
  std::optional<Cell> cell = rest_.starts_with('"') ? take_quoted() : std::nullopt;
  if (!cell) {
    const std::size_t end = plain_length();
    if (end > 0 || separator_ != ' ') cell = Cell{trim(rest_.substr(0, end))};
    rest_.remove_prefix(end);
  }
  more_cells_ = !rest_.empty() && !is_line_end(rest_.front());
  if (more_cells_) rest_.remove_prefix(1);
  return cell;
}

}  // namespace tessera::cli::formats
