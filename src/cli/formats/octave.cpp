#include "octave.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "characters.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

bool is_remark(std::string_view line) { return line.starts_with('#') || line.starts_with('%'); }

// What follows "# key:".
std::optional<std::string_view> keyword_value(std::string_view line, std::string_view key) {
  if (!is_remark(line)) return std::nullopt;
  line = trim(line.substr(1));
  if (!line.starts_with(key) || !line.substr(key.size()).starts_with(':')) return std::nullopt;
  return trim(line.substr(key.size() + 1));
}

enum class Form { scalar, full, diagonal, sparse };

class VariableReader {
 public:
  VariableReader(const Source& source, const MemoryBudget& budget)
      : source_(source), budget_(budget), rest_(source.bytes) {}

  Dense read() {
    while (next_line() && !keyword_value(line_, "name")) {
      if (is_remark(line_)) continue;
      fail(fmt::format("{} stands before a variable of Octave's; remove it", excerpt(line_)));
    }
    name_ = keyword_value(line_, "name").value_or("");
    next_line();
    const Form form = read_type();
    read_sizes(form);
    OwnedDense result(complex_ ? Element::c128 : Element::f64, shape_, order_, budget_,
                      source_.name);
    const std::int64_t width = parts(result.matrix().element);
    const std::int64_t count = form == Form::sparse     ? entries_
                               : form == Form::diagonal ? std::min(shape_.rows, shape_.columns)
                                                        : shape_.rows * shape_.columns;
    for (std::int64_t entry = 0; entry < count; ++entry) {
      std::int64_t place = form == Form::diagonal ? result.matrix().index(entry, entry) : entry;
      if (form == Form::sparse) {
        const std::int64_t row = read_count("a row", 1, shape_.rows) - 1;
        place = result.matrix().index(row, read_count("a column", 1, shape_.columns) - 1);
      }
      read_value(result.values<double>() + place * width);
    }
    require_end();
    return result.matrix();
  }

 private:
  [[noreturn]] void fail(std::string_view message) const { source_.fail(number_, message); }

  // To the next line that is not blank.
  bool next_line() {
    line_ = {};
    while (line_.empty() && !rest_.empty()) {
      ++number_;
      line_ = trim(take_line(rest_));
    }
    return !line_.empty();
  }

  Form read_type() {
    const std::string_view type = keyword_value(line_, "type").value_or("");
    const auto known = [](std::string_view word) {
      for (const std::string_view other : {"global", "float", "bool", "int8", "int16", "int32",
                                           "int64", "uint8", "uint16", "uint32", "uint64"}) {
        if (word == other) return true;
      }
      return word == "complex" || word == "matrix" || word == "scalar" || word == "diagonal" ||
             word == "sparse";
    };
    Form form = Form::scalar;
    for (line_ = type; !line_.empty();) {
      const std::string_view word = next_word();
      if (!known(word)) {
        fail(
            fmt::format("the Octave variable {} has the type {}; save it as a matrix, as full(x) "
                        "or [x] makes one",
                        excerpt(name_), excerpt(type)));
      }
      complex_ = complex_ || word == "complex";
      if (word == "diagonal") form = Form::diagonal;
      if (word == "sparse") form = Form::sparse;
      if (word == "matrix" && form == Form::scalar) form = Form::full;
    }
    next_line();
    return form;
  }

  std::optional<std::int64_t> take_size(std::string_view key) {
    const auto value = keyword_value(line_, key);
    if (!value) return std::nullopt;
    line_ = *value;
    const std::int64_t size = read_count(fmt::format("'{}'", key), 0, INT64_MAX);
    next_line();
    return size;
  }

  std::int64_t require_size(std::string_view key) {
    if (const auto size = take_size(key)) return *size;
    fail(fmt::format("expected '# {}:' as Octave writes it, not {}", key, excerpt(line_)));
  }

  void read_sizes(Form form) {
    if (form == Form::scalar) return;
    if (form == Form::sparse) entries_ = require_size("nnz");
    if (const auto rank = form == Form::full ? take_size("ndims") : std::nullopt) {
      if (*rank != 2) {
        fail(
            fmt::format("the Octave variable {} is {}-D, not a matrix; reshape it to 2-D or save "
                        "a slice",
                        excerpt(name_), *rank));
      }
      shape_.rows = read_count("the number of rows", 0, INT64_MAX);
      shape_.columns = read_count("the number of columns", 0, INT64_MAX);
      order_ = Order::column_major;
    } else {
      shape_.rows = require_size("rows");
      shape_.columns = require_size("columns");
    }
  }

  std::string_view next_word() {
    if ((line_.empty() && !next_line()) || is_remark(line_)) {
      fail(fmt::format("the Octave variable {} ends before its last value; the file is cut short",
                       excerpt(name_)));
    }
    const auto length = std::ranges::find_if(line_, is_blank) - line_.begin();
    const std::string_view word = line_.substr(0, length);
    line_ = trim(line_.substr(length));
    return word;
  }

  std::int64_t read_count(std::string_view what, std::int64_t least, std::int64_t most) {
    const std::string_view word = next_word();
    const auto count = parse_count(word);
    if (count && *count >= least && *count <= most) return *count;
    fail(fmt::format("{} is {}, but must be a whole number from {} to {}", what, excerpt(word),
                     least, most));
  }

  void read_value(double* value) {
    const std::string_view word = next_word();
    if (const auto real = parse_number(word, Spelling::plain)) {
      value[0] = *real;
    } else if (const auto both = complex_ ? parse_complex(word, Spelling::plain) : std::nullopt) {
      value[0] = both->value.real();
      value[1] = both->value.imag();
    } else {
      fail(number_fault(word));
    }
  }

  void require_end() {
    for (; !line_.empty() || next_line(); line_ = {}) {
      if (const auto other = keyword_value(line_, "name")) {
        fail(fmt::format("it holds the Octave variables {} and {}; save one to a file",
                         excerpt(name_), excerpt(*other)));
      }
      if (is_remark(line_)) continue;
      fail(fmt::format("{} follows the last value of {}, which is {}", excerpt(line_),
                       excerpt(name_), shape_.in_words()));
    }
  }

  const Source& source_;
  const MemoryBudget& budget_;
  std::string_view rest_;
  std::string_view line_;  // what is left of it
  std::int64_t number_ = 0;

  std::string_view name_;
  bool complex_ = false;
  Shape shape_{1, 1};
  Order order_ = Order::row_major;
  std::int64_t entries_ = 0;
};

}  // namespace

bool is_octave_text(std::string_view text) {
  if (text.find("type:") == std::string_view::npos) return false;
  for (bool named = false; !text.empty();) {
    const std::string_view line = trim(take_line(text));
    if (named && keyword_value(line, "type")) return true;
    if (!line.empty()) named = keyword_value(line, "name").has_value();
  }
  return false;
}

Dense read_octave(const Source& text, const MemoryBudget& budget) {
  return VariableReader(text, budget).read();
}

}  // namespace tessera::cli::formats
