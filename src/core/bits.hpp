// Scans of a matrix's real numbers by their bits, which raise no flag and depend on no mode.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/matrix.hpp"

namespace tessera {

// An IEEE format in a word, with that many bits of fraction.
template <class Unsigned, int fraction_bits>
struct BitFormat {
  using Word = Unsigned;
  static constexpr int fraction = fraction_bits;
  static constexpr Word sign = Word{1} << (8 * sizeof(Word) - 1);
  static constexpr Word least_normal = Word{1} << fraction_bits;
  static constexpr Word infinity = sign - least_normal;
  static constexpr int bias = static_cast<int>(infinity >> fraction_bits) / 2;

  // The bits of a number without its sign. They are ordered as the magnitudes are, NaNs last.
  static Word magnitude(const std::byte* numbers, Index at) {
    Word word = 0;
    std::memcpy(&word, numbers + at * Index{sizeof word}, sizeof word);
    return word & static_cast<Word>(sign - 1);
  }
};

// Calls `function` with the format of the type's real numbers.
template <class Function>
auto with_bit_format(Type type, Function function) {
  if (type == Type::f16) return function(BitFormat<std::uint16_t, 10>{});
  if (type == Type::bf16) return function(BitFormat<std::uint16_t, 7>{});
  if (real_of(type) == Type::f32) return function(BitFormat<std::uint32_t, 23>{});
  return function(BitFormat<std::uint64_t, 52>{});
}

// The columns in which a view is stored. Those of a batch are its items', one after the other.
inline Range stored_columns(const Matrix& view) {
  return {0, view.region.rows.count > 0 ? view.region.columns.count * view.items.count : 0};
}

// Calls each(first element, rows, column) for what the structure references of those columns.
template <class Each>
void for_stored_columns(const Matrix& view, Range columns, Each each) {
  const Index width = view.region.columns.count;
  for (Index column = columns.first; column < columns.end();) {
    const Matrix item = view.item(column / width).transpose(view.transposed);
    for (Index j = column % width; j < width && column < columns.end(); ++j, ++column) {
      Range rows = item.stored_rows(j);
      const Range diagonal{item.region.columns.first + j - item.region.rows.first, 1};
      if (item.structure == Structure::unit_triangular && rows.covers(diagonal))
        rows = {rows.first + (item.lower ? 1 : 0), rows.count - 1};
      each(item.data + (rows.first + j * item.leading_dimension) * size_of(item.type), rows, j);
    }
  }
}

}  // namespace tessera
