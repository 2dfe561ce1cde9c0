// A matrix as a grid of tiles, and the order in which an operation takes them.
#pragma once

#include <algorithm>

#include "core/matrix.hpp"

namespace tessera {

struct Grid {
  Matrix matrix;
  Index tile_rows = 1;  // of the view, transposed or not
  Index tile_columns = 1;

  [[nodiscard]] Index rows() const { return ceil_div(matrix.rows(), tile_rows); }
  [[nodiscard]] Index columns() const { return ceil_div(matrix.columns(), tile_columns); }
  [[nodiscard]] Index tiles() const { return rows() * columns(); }

  [[nodiscard]] Range row_range(Index i) const {
    return {i * tile_rows, std::min(tile_rows, matrix.rows() - i * tile_rows)};
  }
  [[nodiscard]] Range column_range(Index j) const {
    return {j * tile_columns, std::min(tile_columns, matrix.columns() - j * tile_columns)};
  }
  // The tile at (i, j). A grid with one row or column of tiles repeats it.
  [[nodiscard]] Matrix operator()(Index i, Index j) const {
    return matrix.block(row_range(rows() == 1 ? 0 : i), column_range(columns() == 1 ? 0 : j));
  }

  [[nodiscard]] Grid transpose(bool really = true) const {
    return really ? Grid{matrix.transpose(), tile_columns, tile_rows} : *this;
  }
  [[nodiscard]] Grid conjugate(bool really = true) const {
    return {matrix.conjugate(really), tile_rows, tile_columns};
  }
};

// A tile's place in a grid, and the number and the tiles of its block.
struct Position {
  Index i;
  Index j;
  Index block;
  Index block_size;
};

// Square blocks of `side` tiles, column by column, and the same within a block. So every tile comes
// after all that are above it or to its left.
inline Position position_of(Index index, const Grid& grid, Index side) {
  const Index left = index / (side * grid.rows()) * side;
  const Index width = std::min(side, grid.columns() - left);
  const Index top = (index - left * grid.rows()) / (side * width) * side;
  const Index height = std::min(side, grid.rows() - top);
  const Index first = left * grid.rows() + top * width;
  return {top + (index - first) % height, left + (index - first) / height, first, height * width};
}

}  // namespace tessera
