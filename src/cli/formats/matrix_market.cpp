#include "matrix_market.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "characters.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

enum class Storage { array, coordinate };
enum class Values { real, integer, complex, pattern };
enum class Symmetry { general, symmetric, skew, hermitian };

template <class T>
using Keywords = std::initializer_list<std::pair<std::string_view, T>>;

// The real and the imaginary part.
using Value = std::array<double, 2>;

class MarketReader {
 public:
  MarketReader(const Source& source, const MemoryBudget& budget)
      : source_(source), budget_(budget), rest_(source.bytes) {}

  Dense read() {
    read_banner();
    read_sizes();
    OwnedDense result(parts() == 2 ? Element::c128 : Element::f64, shape_, Order::column_major,
                      budget_, fmt::format("{}: line {}", source_.name, line_));
    data_ = result.values<double>();
    if (storage_ == Storage::array) {
      read_array();
    } else {
      read_coordinates();
    }
    if (next_line()) {
      fail(fmt::format("more entries than the {} that line {} announces; correct that line",
                       entries_, sizes_line_));
    }
    return result.matrix();
  }

 private:
  [[noreturn]] void fail(std::string_view message) const { source_.fail(line_, message); }
  [[nodiscard]] std::int64_t parts() const { return values_ == Values::complex ? 2 : 1; }

  // Of one entry's line.
  [[nodiscard]] std::size_t entry_words() const {
    return (storage_ == Storage::coordinate ? 2 : 0) + (values_ == Values::pattern ? 0 : parts());
  }

  // Keeps the first few words, up to a comment, and counts them all.
  void split(std::string_view text) {
    word_count_ = 0;
    for (std::size_t at = 0;; ++word_count_) {
      while (at < text.size() && is_blank(text[at])) ++at;
      if (at == text.size() || text[at] == '%') return;
      const std::size_t start = at;
      while (at < text.size() && !is_blank(text[at])) ++at;
      if (word_count_ < words_.size()) words_[word_count_] = text.substr(start, at - start);
    }
  }

  bool next_line() {
    while (!rest_.empty()) {
      ++line_;
      text_ = take_line(rest_);
      split(text_);
      if (word_count_ > 0) return true;
    }
    return false;
  }

  template <class T>
  [[nodiscard]] T keyword(std::string_view word, std::string_view what, Keywords<T> known) const {
    std::string names;
    for (const auto& [name, meaning] : known) {
      if (equals_in_any_case(word, name)) return meaning;
      names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
    }
    fail(fmt::format("unknown {} {}; expected one of: {}", what, excerpt(word), names));
  }

  void read_banner() {
    do {
      ++line_;
      text_ = trim(take_line(rest_));
    } while (text_.empty() && !rest_.empty());
    split(text_.substr(std::min(text_.size(), text_.find_first_not_of('%'))));
    if (word_count_ != 5 || !equals_in_any_case(words_[0], "matrixmarket") ||
        !equals_in_any_case(words_[1], "matrix")) {
      fail(fmt::format(
          "expected a banner such as '%%MatrixMarket matrix array real general', not {}",
          excerpt(text_, 80)));
    }
    storage_ = keyword<Storage>(words_[2], "format",
                                {{"array", Storage::array}, {"coordinate", Storage::coordinate}});
    values_ = keyword<Values>(words_[3], "field",
                              {{"real", Values::real},
                               {"double", Values::real},
                               {"integer", Values::integer},
                               {"unsigned-integer", Values::integer},
                               {"complex", Values::complex},
                               {"pattern", Values::pattern}});
    symmetry_ = keyword<Symmetry>(words_[4], "symmetry",
                                  {{"general", Symmetry::general},
                                   {"symmetric", Symmetry::symmetric},
                                   {"skew-symmetric", Symmetry::skew},
                                   {"hermitian", Symmetry::hermitian}});
    if (values_ == Values::pattern && storage_ == Storage::array) {
      fail("an array cannot be a pattern; write 'coordinate', or 'real'");
    }
  }

  void read_sizes() {
    if (!next_line()) fail("the file ends before the line that gives the matrix's size");
    sizes_line_ = line_;
    const bool array = storage_ == Storage::array;
    std::array<std::int64_t, 3> sizes{};
    for (std::size_t i = 0, count = array ? 2 : 3; i < count; ++i) {
      const auto size = word_count_ == count ? parse_count(words_[i]) : std::nullopt;
      if (!size) {
        fail(fmt::format("expected the numbers of {}, from 0 to 2^63 - 1, not {}",
                         array ? "rows and columns" : "rows, columns and entries", excerpt(text_)));
      }
      sizes[i] = *size;
    }
    shape_ = {sizes[0], sizes[1]};
    if (symmetry_ != Symmetry::general && shape_.rows != shape_.columns) {
      fail(fmt::format("{} is not square, so the banner must say 'general'", shape_.in_words()));
    }

    const auto rows = static_cast<double>(shape_.rows);
    const double entries = !array                           ? static_cast<double>(sizes[2])
                           : symmetry_ == Symmetry::general ? rows * static_cast<double>(sizes[1])
                           : symmetry_ == Symmetry::skew    ? rows * (rows - 1) / 2
                                                            : rows * (rows + 1) / 2;
    // Every word takes a character and a space.
    if (entries * 2 * static_cast<double>(entry_words()) > static_cast<double>(rest_.size() + 1)) {
      fail(fmt::format("it claims {} entries, but only {} bytes follow; the file is cut short",
                       entries, rest_.size()));
    }
    entries_ = static_cast<std::int64_t>(entries);
  }

  // Moves to the line of entry `index`, and returns its value.
  Value next_entry(std::int64_t index) {
    if (!next_line()) {
      fail(fmt::format("the file ends after {} of the {} entries that line {} announces", index,
                       entries_, sizes_line_));
    }
    if (word_count_ != entry_words()) {
      fail(fmt::format("by the banner each line holds {}{}, but this one is {}",
                       storage_ == Storage::coordinate ? "a row, a column and " : "",
                       values_ == Values::pattern   ? "no value"
                       : values_ == Values::complex ? "a real and an imaginary part"
                                                    : "one value",
                       excerpt(text_)));
    }
    Value value{1, 0};
    if (values_ == Values::pattern) return value;
    for (std::int64_t part = 0; part < parts(); ++part) {
      const std::string_view word = words_[word_count_ - parts() + part];
      const auto number = parse_number(word, Spelling::fortran);
      if (!number) fail(number_fault(word));
      if (values_ == Values::integer && std::trunc(*number) != *number) {
        fail(fmt::format("{} is not an integer; write 'real' in the banner", excerpt(word)));
      }
      value[part] = *number;
    }
    return value;
  }

  [[nodiscard]] double* at(std::int64_t row, std::int64_t column) const {
    return data_ + (row + column * shape_.rows) * parts();
  }

  [[nodiscard]] bool is_zero(const double* value) const {
    return value[0] == 0 && value[parts() - 1] == 0;
  }

  // Sets A(j, i) from A(i, j).
  void mirror(std::int64_t i, std::int64_t j) {
    for (std::int64_t part = 0; part < parts(); ++part) {
      const bool negate =
          symmetry_ == Symmetry::skew || (symmetry_ == Symmetry::hermitian && part == 1);
      at(j, i)[part] = negate ? 0 - at(i, j)[part] : at(i, j)[part];
    }
  }

  void read_array() {
    const auto top = [this](std::int64_t column) {
      return symmetry_ == Symmetry::general ? 0 : column + (symmetry_ == Symmetry::skew ? 1 : 0);
    };
    for (std::int64_t index = 0, column = 0; index < entries_; ++column) {
      for (std::int64_t row = top(column); row < shape_.rows; ++row) {
        const Value value = next_entry(index++);
        std::copy_n(value.begin(), parts(), at(row, column));
        if (symmetry_ != Symmetry::general && row != column) mirror(row, column);
      }
    }
  }

  [[nodiscard]] std::int64_t position(std::string_view word, std::string_view what,
                                      std::int64_t extent) const {
    const auto index = parse_count(word);
    if (index && *index >= 1 && *index <= extent) return *index - 1;
    fail(fmt::format("the {} index {} is not a whole number from 1 to {}{}", what, excerpt(word),
                     extent, index == 0 ? "; Matrix Market counts from 1" : ""));
  }

  void read_coordinates() {
    // Mirrored last, so that an entry given on both sides of the diagonal shows.
    std::vector<std::pair<std::int64_t, std::int64_t>> off_diagonal;
    for (std::int64_t index = 0; index < entries_; ++index) {
      const Value value = next_entry(index);
      const std::int64_t i = position(words_[0], "row", shape_.rows);
      const std::int64_t j = position(words_[1], "column", shape_.columns);
      for (std::int64_t part = 0; part < parts(); ++part) at(i, j)[part] += value[part];
      if (symmetry_ == Symmetry::general || is_zero(value.data())) continue;
      if (i == j) {
        if (symmetry_ != Symmetry::skew) continue;
        fail("a skew-symmetric matrix has zeros on its diagonal; write 'general' in the banner");
      }
      if (!is_zero(at(j, i))) {
        fail(
            fmt::format("both ({0}, {1}) and ({1}, {0}) are given, but by the banner one implies "
                        "the other; keep one triangle, or write 'general'",
                        i + 1, j + 1));
      }
      off_diagonal.emplace_back(i, j);
    }
    for (const auto& [i, j] : off_diagonal) {
      if (!is_zero(at(i, j))) mirror(i, j);
    }
  }

  const Source& source_;
  const MemoryBudget& budget_;
  std::string_view rest_;
  std::int64_t line_ = 0;
  std::string_view text_;
  std::array<std::string_view, 5> words_;
  std::size_t word_count_ = 0;

  Storage storage_{};
  Values values_{};
  Symmetry symmetry_{};
  Shape shape_;
  std::int64_t entries_ = 0;
  std::int64_t sizes_line_ = 0;
  double* data_ = nullptr;
};

}  // namespace

Dense read_matrix_market(const Source& source, const MemoryBudget& budget) {
  const Source text = decode_text(source, budget);
  return MarketReader(text, budget).read();
}

void write_matrix_market(const Dense& matrix, Sink& sink) {
  const bool complex = info(matrix.element).field == Field::complex;
  Digits digits(matrix);
  sink.write(fmt::format("%%MatrixMarket matrix array {} general\n{} {}\n",
                         complex ? "complex" : "real", matrix.shape.rows, matrix.shape.columns));
  if (matrix.shape.empty()) return;
  for (std::int64_t column = 0; column < matrix.shape.columns; ++column) {
    for (std::int64_t row = 0; row < matrix.shape.rows; ++row) {
      sink.write(digits(row, column));
      if (complex) {
        sink.write(" ");
        sink.write(digits(row, column, 1));
      }
      sink.write("\n");
    }
  }
}

}  // namespace tessera::cli::formats
