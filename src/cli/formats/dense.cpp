#include "dense.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "../errors.hpp"

namespace tessera::cli::formats {
namespace {

struct Boolean {
  std::uint8_t byte;
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

// The bits of the nearest number in a 16-bit format, ties to even. Going by way of float would
// round twice.
template <int fraction_bits, int bias>
std::uint16_t narrowed(double value) {
  constexpr auto power = [](int exponent) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(1023 + exponent) << 52);
  };
  constexpr unsigned infinity = (2U * bias + 1) << fraction_bits;
  const unsigned sign = std::signbit(value) ? 0x8000U : 0;
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return sign | infinity | 1U << (fraction_bits - 1);
  if (magnitude >= power(bias + 1)) return sign | infinity;
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023, 1 - bias);
  const auto significand =
      static_cast<unsigned>(std::rint(magnitude * power(fraction_bits - exponent)));
  // Its leading one, and a carry out of it, add to the exponent.
  return sign | ((static_cast<unsigned>(exponent + bias - 1) << fraction_bits) + significand);
}

struct BrainFloat {
  explicit BrainFloat(double value) : bits(narrowed<7, 127>(value)) {}
  std::uint16_t bits;
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

struct Half {
  explicit Half(double value) : bits(narrowed<10, 15>(value)) {}
  std::uint16_t bits;
  explicit operator double() const {
    // In a float's fields the number is too small by the difference of the biases, 2^(127 - 15).
    const std::uint32_t fields = (bits & 0x8000U) << 16 | (bits & 0x7fffU) << 13;
    if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(fields | 0x7f800000U);
    return static_cast<double>(std::bit_cast<float>(fields)) * 0x1p112;
  }
};

// Every conversion passes through double, which is exact but for integers beyond 2^53.
using Widen = void (*)(const char* from, std::int64_t count, bool swapped, double* to);

template <class Stored>
void widen(const char* from, std::int64_t count, bool swapped, double* to) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::array<char, sizeof(Stored)> raw{};
    std::memcpy(raw.data(), from + i * sizeof(Stored), sizeof(Stored));
    if (swapped) std::reverse(raw.begin(), raw.end());
    to[i] = static_cast<double>(std::bit_cast<Stored>(raw));
  }
}

// In the order of Element.
constexpr std::array<Widen, elements.size()> wideners{
    widen<Boolean>,       widen<std::int8_t>,  widen<std::int16_t>,  widen<std::int32_t>,
    widen<std::int64_t>,  widen<std::uint8_t>, widen<std::uint16_t>, widen<std::uint32_t>,
    widen<std::uint64_t>, widen<Half>,         widen<BrainFloat>,    widen<float>,
    widen<double>,        widen<float>,        widen<double>};

template <class Part>
void copy_values(const Dense& from, OwnedDense& target, std::string_view name) {
  const Dense& to = target.matrix();
  Part* const values = target.values<Part>();
  const bool by_rows = from.order == Order::row_major;
  const std::int64_t lines = by_rows ? from.shape.rows : from.shape.columns;
  const std::int64_t length = by_rows ? from.shape.columns : from.shape.rows;
  const std::int64_t from_parts = parts(from.element);
  const std::int64_t to_parts = parts(to.element);
  const std::int64_t step = (from.order == to.order ? 1 : lines) * to_parts;
  const Widen load = wideners[static_cast<std::size_t>(from.element)];

  constexpr std::int64_t block = 64;
  std::array<double, 2 * block> wide{};
  const auto copy_run = [&](std::int64_t line, std::int64_t first) {
    const std::int64_t count = std::min(block, length - first);
    load(from.data.get() + (line * length + first) * info(from.element).size, count * from_parts,
         from.swapped, wide.data());
    Part* const run = values + (by_rows ? to.index(line, first) : to.index(first, line)) * to_parts;
    for (std::int64_t part = 0; part < from_parts; ++part) {
      for (std::int64_t i = 0; i < count; ++i) {
        const double value = wide[i * from_parts + part];
        const auto narrow = static_cast<Part>(value);
        if (std::isinf(static_cast<double>(narrow)) && !std::isinf(value)) {
          const bool fits_f32 = !std::isinf(static_cast<float>(value));
          throw InputError(
              fmt::format("{}: {} in row {}, column {} is too large for {}; use --type {}", name,
                          value, (by_rows ? line : first + i) + 1, (by_rows ? first + i : line) + 1,
                          info(to.element).name,
                          info(promote(to.element, fits_f32 ? Element::f32 : Element::f64)).name));
        }
        run[i * step + part] = narrow;
      }
    }
  };
  // Square blocks keep both sides of a change of order in the cache.
  const std::int64_t band = from.order == to.order ? 1 : block;
  for (std::int64_t top = 0; top < lines; top += band) {
    for (std::int64_t first = 0; first < length; first += block) {
      for (std::int64_t line = top; line < std::min(top + band, lines); ++line) {
        copy_run(line, first);
      }
    }
  }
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

OwnedDense convert(const Dense& matrix, Element element, Order order, const MemoryBudget& budget,
                   std::string_view name) {
  if (info(element).field == Field::integer) {
    throw std::invalid_argument(fmt::format("cannot convert to {}", info(element).name));
  }
  if (parts(matrix.element) > parts(element)) {
    throw InputError(fmt::format("{}: its complex numbers do not fit in {}; use --type {}", name,
                                 info(element).name, info(promote(element, Element::c64)).name));
  }
  OwnedDense copy(element, matrix.shape, order, budget, name);
  if (matrix.shape.empty()) return copy;
  if (element == Element::f16) {
    copy_values<Half>(matrix, copy, name);
  } else if (element == Element::bf16) {
    copy_values<BrainFloat>(matrix, copy, name);
  } else if (part_size(element) == sizeof(float)) {
    copy_values<float>(matrix, copy, name);
  } else {
    copy_values<double>(matrix, copy, name);
  }
  return copy;
}

Dense as_type(const Dense& matrix, Element element, const MemoryBudget& budget,
              std::string_view name) {
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(matrix.data.get()) % part_size(element) == 0;
  if (matrix.element == element && !matrix.swapped && aligned) return matrix;
  return convert(matrix, element, matrix.order, budget, name).matrix();
}

}  // namespace tessera::cli::formats
