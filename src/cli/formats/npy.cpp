#include "npy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "binary.hpp"
#include "characters.hpp"
#include "errors.hpp"
#include "number.hpp"

namespace tessera::cli::formats {
namespace {

// The header is a Python literal: {'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }
class Header {
 public:
  Header(const Source& source, std::string_view text) : source_(source), rest_(text) {
    expect("{");
    while (!accept("}")) {
      parse_entry();
      if (!accept(",") && !rest_.starts_with('}')) fail("',' or '}'");
    }
    skip_space();
    if (!rest_.empty()) fail("its end");
    if (!descr || !fortran_order || !extents) {
      source.fail(fmt::format("the .npy header lacks '{}'; save the array again",
                              !descr     ? "descr"
                              : !extents ? "shape"
                                         : "fortran_order"));
    }
  }

  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<std::int64_t>> extents;

 private:
  void parse_entry() {
    const std::string_view key = parse_string();
    expect(":");
    if (key == "descr") {
      if (accept("[")) {
        source_.fail(
            "it holds a structured array, with named fields; save one field, or convert it with "
            "numpy.lib.recfunctions.structured_to_unstructured");
      }
      descr = parse_string();
    } else if (key == "fortran_order") {
      fortran_order = accept("True");
      if (!*fortran_order && !accept("False")) fail("True or False");
    } else if (key == "shape") {
      parse_extents();
    } else {
      source_.fail(fmt::format("the .npy header has the unknown key {}", excerpt(key)));
    }
  }

  void parse_extents() {
    constexpr std::size_t numpy_rank_limit = 64;
    extents.emplace();
    expect("(");
    while (!accept(")")) {
      if (extents->size() == numpy_rank_limit) fail("')'");
      const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      const auto extent = parse_count(digits);
      if (!extent) fail("a size from 0 to 2^63 - 1");
      extents->push_back(*extent);
      rest_.remove_prefix(digits.size());
      accept("L");  // Python 2's long integers
      if (!accept(",") && !rest_.starts_with(')')) fail("',' or ')'");
    }
  }

  std::string_view parse_string() {
    skip_space();
    const bool opens = rest_.starts_with('\'') || rest_.starts_with('"');
    const std::size_t end = opens ? rest_.find(rest_.front(), 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(excerpt(token));
  }

  [[noreturn]] void fail(std::string_view expected) const {
    source_.fail(
        fmt::format("the .npy header is damaged: expected {} at {}", expected, excerpt(rest_, 24)));
  }

  const Source& source_;
  std::string_view rest_;
};

void set_element(Dense& matrix, std::string_view descr, const Source& source) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const ElementInfo* const row = find_element(&ElementInfo::npy, code == "?" ? "b1" : code);
  if (row == nullptr) {
    const std::string_view kind = code.substr(0, 1);
    source.fail(fmt::format("it holds {} (dtype {}); save array.astype(float) instead",
                            kind == "O"                  ? "Python objects"
                            : kind == "U" || kind == "S" ? "strings"
                            : kind == "M" || kind == "m" ? "dates or durations"
                            : kind == "f" || kind == "c" ? "numbers of an unsupported precision"
                                                         : "no numbers of a known type",
                            excerpt(descr)));
  }
  matrix.element = row->element;
  matrix.swapped = row->size > 1 && descr.front() == (big_endian_host ? '<' : '>');
}

}  // namespace

Dense read_npy(const Source& source) {
  const std::string_view bytes = source.bytes;
  if (!bytes.starts_with(npy_magic)) {
    source.fail(fmt::format("not a .npy file: it starts with {}; write it with numpy.save",
                            excerpt(bytes, 24)));
  }
  if (bytes.size() < 12) source.fail("the file is cut short within its header");
  const int major = static_cast<unsigned char>(bytes[6]);
  const int minor = static_cast<unsigned char>(bytes[7]);
  if (major < 1 || major > 3 || minor != 0) {
    source.fail(fmt::format("unknown .npy version {}.{}; 1.0, 2.0 and 3.0 are read", major, minor));
  }
  const std::size_t start = major == 1 ? 10 : 12;
  const std::uint64_t length = from_little_endian(bytes.substr(8, start - 8));
  if (length > bytes.size() - start) {
    source.fail(fmt::format("it claims a header of {} bytes, but has {} in all; it is cut short",
                            length, bytes.size()));
  }

  const Header header(source, bytes.substr(start, length));
  Dense matrix;
  set_element(matrix, *header.descr, source);
  matrix.shape = shape_of(*header.extents, source, "the array");
  matrix.order = *header.fortran_order ? Order::column_major : Order::row_major;
  matrix.data = source.share(start + length);

  const double claimed = matrix.shape.bytes(matrix.element);
  const auto present = static_cast<double>(bytes.size() - start - length);
  if (claimed != present) {
    source.fail(
        fmt::format("its header claims {} of {}, which is {} bytes, but {} follow; {}",
                    matrix.shape.in_words(), info(matrix.element).name, claimed, present,
                    claimed > present ? "the file is cut short" : "save one array to a file"));
  }
  return matrix;
}

std::string npy_header(const Dense& matrix) {
  const ElementInfo& type = info(matrix.element);
  if (type.npy.empty()) throw InputError(fmt::format(".npy files cannot hold {}", type.name));
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                  matrix.swapped != big_endian_host ? '>' : '<', type.npy,
                  matrix.order == Order::column_major ? "True" : "False",
                  listed(matrix.shape.extents()), matrix.shape.rank == 1 ? "," : "");
  // The format starts the data at a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';
  return std::string(npy_magic) + to_little_endian(1, 2) + to_little_endian(header.size(), 2) +
         header;
}

void write_npy(const Dense& matrix, Sink& sink) {
  sink.write(npy_header(matrix));
  sink.write(matrix.bytes());
}

}  // namespace tessera::cli::formats
