// The check that makes a table with a missing or misplaced row fail to compile.
#pragma once

#include <array>
#include <cstddef>

namespace tessera {

// Whether row i is that of value i, for all values up to `last`.
template <class Row, std::size_t size, class Key>
constexpr bool has_row_for_each(const std::array<Row, size>& table, Key Row::* key, Key last) {
  for (std::size_t index = 0; index < size; ++index) {
    if (static_cast<std::size_t>(table[index].*key) != index) return false;
  }
  return size == static_cast<std::size_t>(last) + 1;
}

}  // namespace tessera
