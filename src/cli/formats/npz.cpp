#include "npz.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "characters.hpp"
#include "member_name.hpp"
#include "npy.hpp"
#include "zip_archive.hpp"

namespace tessera::cli::formats {
namespace {

constexpr std::string_view array_extension = ".npy";

// The arrays of an archive, by the names that NumPy gives them.
class Arrays {
 public:
  Arrays(const Source& source, const MemoryBudget& budget)
      : source_(source), budget_(budget), archive_(source) {
    for (std::size_t i = 0; i < archive_.names().size(); ++i) {
      const std::string& file = archive_.names()[i];
      if (!file.ends_with(array_extension)) continue;
      names_.push_back(file.substr(0, file.size() - array_extension.size()));
      files_.push_back(i);
    }
  }

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] bool has(std::string_view name) const {
    return std::ranges::find(names_, name) != names_.end();
  }

  [[nodiscard]] Source file(const std::string& name) const {
    const std::size_t index = choose_member(names_, name, "array", source_);
    return archive_.unpack(files_[index],
                           fmt::format("{}: array {}", source_.name, excerpt(names_[index], 200)),
                           budget_);
  }

 private:
  const Source& source_;
  const MemoryBudget& budget_;
  ZipArchive archive_;
  std::vector<std::string> names_;
  std::vector<std::size_t> files_;
};

// Whether they are what scipy.sparse.save_npz writes, and nothing else.
bool is_sparse_matrix(const Arrays& arrays) {
  const auto belongs = [](std::string_view name) {
    for (const std::string_view part : {"format", "shape", "data", "indices", "indptr", "row",
                                        "col", "coords", "offsets", "_is_array"}) {
      if (name == part) return true;
    }
    return false;
  };
  return arrays.has("format") && arrays.has("shape") && arrays.has("data") &&
         std::ranges::all_of(arrays.names(), belongs);
}

// A list of integers, each of which is checked as it is used.
class IndexList {
 public:
  IndexList(const Source& file, const MemoryBudget& budget)
      : file_{file.name, {}, nullptr}, list_(read_npy(file)) {
    if (info(list_.element).field != Field::integer) file.fail("it must hold integers");
    list_ = as_type(list_, Element::f64, budget, file.name);
  }

  [[nodiscard]] std::int64_t size() const { return list_.shape.rows * list_.shape.columns; }

  [[nodiscard]] std::int64_t at(std::int64_t index, std::int64_t least, std::int64_t most) const {
    if (index >= size()) file_.fail(fmt::format("it has only {} numbers", size()));
    const double value = list_.values<double>()[index];
    if (value < static_cast<double>(least) || value > static_cast<double>(most)) {
      file_.fail(
          fmt::format("number {} is {}, but must be from {} to {}", index + 1, value, least, most));
    }
    return static_cast<std::int64_t>(value);
  }

 private:
  Source file_;
  Dense list_;
};

// Repeated coordinates are summed, as in SciPy.
Dense read_sparse_matrix(const Arrays& arrays, const Source& source, const MemoryBudget& budget) {
  const Source kind = arrays.file("format");
  const std::string_view format = kind.bytes.substr(kind.bytes.rfind('\n') + 1);
  const auto list = [&](const char* name) { return IndexList(arrays.file(name), budget); };
  const IndexList extents = list("shape");
  if ((format != "csr" && format != "csc" && format != "coo") || extents.size() != 2) {
    source.fail(
        fmt::format("it holds a {}-D sparse array in SciPy's format {}; save a 2-D one as csr, "
                    "csc or coo",
                    extents.size(), excerpt(format)));
  }
  constexpr std::int64_t largest = std::int64_t{1} << 53;
  const Shape shape{extents.at(0, 0, largest), extents.at(1, 0, largest)};
  const Dense stored = read_npy(arrays.file("data"));
  const Element type = promote(stored.element, stored.element);
  const Dense data = as_type(stored, type, budget, source.name);
  const std::int64_t count = data.shape.rows * data.shape.columns;

  OwnedDense result(type, shape, format == "csc" ? Order::column_major : Order::row_major, budget,
                    source.name);
  const auto add = [&](std::int64_t entry, std::int64_t row, std::int64_t column) {
    const std::int64_t place = result.matrix().index(row, column);
    for (int part = 0, n = parts(type); part < n; ++part) {
      if (part_size(type) == sizeof(float)) {
        result.values<float>()[place * n + part] += data.values<float>()[entry * n + part];
      } else {
        result.values<double>()[place * n + part] += data.values<double>()[entry * n + part];
      }
    }
  };
  if (format == "coo") {
    const IndexList rows = list("row");
    const IndexList columns = list("col");
    for (std::int64_t entry = 0; entry < std::max({count, rows.size(), columns.size()}); ++entry) {
      if (entry == count) source.fail("it has more coordinates than values");
      add(entry, rows.at(entry, 0, shape.rows - 1), columns.at(entry, 0, shape.columns - 1));
    }
    return result.matrix();
  }
  const bool by_rows = format == "csr";
  const IndexList starts = list("indptr");
  const IndexList indices = list("indices");
  std::int64_t entry = starts.at(0, 0, 0);
  for (std::int64_t line = 0; line < (by_rows ? shape.rows : shape.columns); ++line) {
    for (const std::int64_t end = starts.at(line + 1, entry, count); entry < end; ++entry) {
      const std::int64_t index = indices.at(entry, 0, (by_rows ? shape.columns : shape.rows) - 1);
      add(entry, by_rows ? line : index, by_rows ? index : line);
    }
  }
  return result.matrix();
}

}  // namespace

Dense read_npz(const Source& source, const std::string& name, const MemoryBudget& budget) {
  if (!source.bytes.starts_with("PK")) {
    source.fail(fmt::format("not an .npz file: it starts with {}; write it with numpy.savez",
                            excerpt(source.bytes, 24)));
  }
  if (!source.bytes.starts_with(zip_magic)) source.fail("it holds no arrays");
  const Arrays arrays(source, budget);
  if (name.empty() && is_sparse_matrix(arrays)) return read_sparse_matrix(arrays, source, budget);
  return read_npy(arrays.file(name));
}

void write_npz(const Dense& matrix, const std::string& name, const Source* old,
               const MemoryBudget& budget, Sink& sink) {
  std::optional<ZipArchive> archive;
  if (old != nullptr) archive.emplace(*old);
  ZipArchive::write(name + std::string(array_extension), {npy_header(matrix), matrix.bytes()},
                    archive ? &*archive : nullptr, budget, sink);
}

}  // namespace tessera::cli::formats
