#include "dense.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "common/elements.hpp"
#include "errors.hpp"
#include "mapped_file.hpp"

namespace tessera::cli::formats {
namespace {

struct Boolean {
  std::uint8_t byte;
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

// Every conversion passes through double, which is exact but for integers beyond 2^53.
using Widen = void (*)(const char* from, std::int64_t count, bool swapped, double* to);

template <class Stored>
void read_doubles(const char* from, std::int64_t count, bool swapped, double* to) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::array<char, sizeof(Stored)> raw{};
    std::memcpy(raw.data(), from + i * sizeof(Stored), sizeof(Stored));
    if (swapped) std::reverse(raw.begin(), raw.end());
    to[i] = static_cast<double>(widen(std::bit_cast<Stored>(raw)));
  }
}

// In the order of Element.
constexpr std::array<Widen, elements.size()> wideners{
    read_doubles<Boolean>,       read_doubles<std::int8_t>,   read_doubles<std::int16_t>,
    read_doubles<std::int32_t>,  read_doubles<std::int64_t>,  read_doubles<std::uint8_t>,
    read_doubles<std::uint16_t>, read_doubles<std::uint32_t>, read_doubles<std::uint64_t>,
    read_doubles<Half>,          read_doubles<BFloat16>,      read_doubles<float>,
    read_doubles<double>,        read_doubles<float>,         read_doubles<double>};

// Fills `target` from a block. Messages count rows and columns as if the block stood at `place`.
template <class Part>
void copy_values(const Dense& from, const Block& block, const Block& place, OwnedDense& target,
                 std::string_view name) {
  const Dense& to = target.matrix();
  Part* const values = target.values<Part>();
  const bool by_rows = from.order == Order::row_major;
  const std::int64_t lines = by_rows ? block.rows : block.columns;
  const std::int64_t length = by_rows ? block.columns : block.rows;
  const std::int64_t from_parts = parts(from.element);
  const std::int64_t to_parts = parts(to.element);
  const std::int64_t step = (from.order == to.order ? 1 : lines) * to_parts;
  const Widen load = wideners[static_cast<std::size_t>(from.element)];
  const auto size = static_cast<std::int64_t>(info(from.element).size);
  const auto address = [&](std::int64_t line, std::int64_t first) {
    return from.data.get() + size * from.index(block.row + (by_rows ? line : first),
                                               block.column + (by_rows ? first : line));
  };

  constexpr std::int64_t longest_run = 64;
  std::array<double, 2 * longest_run> wide{};
  const auto convert_run = [&](std::int64_t line, std::int64_t first, std::int64_t count) {
    load(address(line, first), count * from_parts, from.swapped, wide.data());
    Part* const run = values + (by_rows ? to.index(line, first) : to.index(first, line)) * to_parts;
    for (std::int64_t part = 0; part < from_parts; ++part) {
      for (std::int64_t i = 0; i < count; ++i) {
        const double value = wide[i * from_parts + part];
        const auto rounded = narrow<Part>(is_half_v<Part> ? round_to_odd(value) : value);
        if (std::isinf(widen(rounded)) && !std::isinf(value)) {
          const bool fits_f32 = !std::isinf(static_cast<float>(value));
          throw InputError(
              fmt::format("{}: {} in row {}, column {} is too large for {}; use --type {}", name,
                          value, place.row + (by_rows ? line : first + i) + 1,
                          place.column + (by_rows ? first + i : line) + 1, info(to.element).name,
                          info(promote(to.element, fits_f32 ? Element::f32 : Element::f64)).name));
        }
        run[i * step + part] = rounded;
      }
    }
  };

  // Square blocks keep both sides of a change of order in the cache. Lines that lie far apart in a
  // file each hold many of its pages, so fewer of those are taken together.
  constexpr std::int64_t window = std::int64_t{4} << 20;
  const std::int64_t pitch = size * (by_rows ? from.shape.columns : from.shape.rows);
  const std::int64_t band =
      from.order == to.order ? 1 : std::clamp<std::int64_t>(window / pitch, 4, longest_run);
  const bool verbatim = from.order == to.order && from.element == to.element && !from.swapped;
  const std::int64_t piece = verbatim ? window / size : longest_run;
  const char* held = address(0, 0);
  std::int64_t copied = 0;  // bytes since `held` last moved
  const auto release = [&](const char* next, const char* last) {
    if (from.file != nullptr) from.file->release(held, last);
    held = next;
    copied = 0;
  };
  for (std::int64_t top = 0; top < lines; top += band) {
    const std::int64_t bottom = std::min(top + band, lines) - 1;
    if (address(top, 0) - held >= window) release(address(top, 0), address(top, 0));
    for (std::int64_t first = 0; first < length; first += piece) {
      const std::int64_t count = std::min(piece, length - first);
      for (std::int64_t line = top; line <= bottom; ++line) {
        if (verbatim) {
          std::memcpy(target.values<char>() + (line * length + first) * size, address(line, first),
                      count * size);
        } else {
          convert_run(line, first, count);
        }
        copied += count * size;
      }
      if (copied >= window) release(address(top, first), address(bottom, first + count));
    }
  }
  release(nullptr, address(lines - 1, length));
}

OwnedDense copy_of(const Dense& matrix, const Block& block, const Block& place, Element element,
                   Order order, const MemoryBudget& budget, std::string_view name) {
  require_convertible(matrix.element, element, name);
  const Shape shape = block == matrix.whole() ? matrix.shape : Shape{block.rows, block.columns};
  OwnedDense copy(element, shape, order, budget, name);
  if (shape.empty()) return copy;
  if (element == Element::f16) {
    copy_values<Half>(matrix, block, place, copy, name);
  } else if (element == Element::bf16) {
    copy_values<BFloat16>(matrix, block, place, copy, name);
  } else if (part_size(element) == sizeof(float)) {
    copy_values<float>(matrix, block, place, copy, name);
  } else {
    copy_values<double>(matrix, block, place, copy, name);
  }
  if (matrix.file != nullptr) matrix.file->require_unchanged();
  return copy;
}

}  // namespace

std::vector<std::int64_t> Shape::extents() const {
  std::vector<std::int64_t> all{rows, columns};
  all.resize(rank);
  return all;
}

std::string Shape::in_words() const {
  if (rank == 0) return "a single number";
  if (rank == 1) return fmt::format("a vector of {}", rows);
  return fmt::format("a {}x{} matrix", rows, columns);
}

double Shape::bytes(Element element) const {
  return static_cast<double>(rows) * static_cast<double>(columns) *
         static_cast<double>(info(element).size);
}

OwnedDense::OwnedDense(Element element, Shape shape, Order order, const MemoryBudget& budget,
                       std::string_view name)
    : memory_(
          budget.allocate(shape.bytes(element),
                          fmt::format("{}: {} in {}", name, shape.in_words(), info(element).name))),
      matrix_{element, shape, order, memory_} {}

bool Dense::is_array_of(Element type) const {
  const bool aligned = reinterpret_cast<std::uintptr_t>(data.get()) % part_size(type) == 0;
  return element == type && !swapped && aligned;
}

void require_convertible(Element from, Element to, std::string_view name) {
  if (info(to).field == Field::integer) {
    throw std::invalid_argument(fmt::format("cannot convert to {}", info(to).name));
  }
  if (parts(from) > parts(to)) {
    throw InputError(fmt::format("{}: its complex numbers do not fit in {}; use --type {}", name,
                                 info(to).name, info(promote(to, Element::c64)).name));
  }
}

OwnedDense convert(const Dense& matrix, Element element, Order order, const MemoryBudget& budget,
                   std::string_view name) {
  return convert(matrix, matrix.whole(), element, order, budget, name);
}

OwnedDense convert(const Dense& matrix, const Block& block, Element element, Order order,
                   const MemoryBudget& budget, std::string_view name) {
  return copy_of(matrix, block, block, element, order, budget, name);
}

OwnedDense convert_part(const Dense& part, const Block& place, Element element,
                        const MemoryBudget& budget, std::string_view name) {
  return copy_of(part, part.whole(), place, element, part.order, budget, name);
}

Dense as_type(const Dense& matrix, Element element, const MemoryBudget& budget,
              std::string_view name) {
  if (matrix.is_array_of(element)) return matrix;
  return convert(matrix, element, matrix.order, budget, name).matrix();
}

}  // namespace tessera::cli::formats
