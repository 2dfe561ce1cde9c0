// Operations on matrices that are cut into tiles. Where several meet, their tiles must line up.
//
// `side` is the edge, in tiles, of the blocks of the result that a device works on at once. Large
// blocks reuse inputs when the matrices do not fit its memory.
#pragma once

#include <memory>
#include <vector>

#include "core/grid.hpp"

namespace tessera::tiled {

// ---- product.cpp

// C = alpha A B + beta C, where A has at least one column.
TileOperation product(double alpha, const Grid& a, const Grid& b, Scalar beta, const Grid& c,
                      Index side);
// C = alpha A B, with each tile checked on the host before anything reads it.
TileOperation checked_product(double alpha, const Grid& a, const Grid& b, const Grid& c, Index side,
                              double input_rounding);

// ---- elementwise.cpp

// The step `pattern` for each tile of C. With `updates` it also reads C.
TileOperation each_tile(const Step& pattern, const std::vector<Grid>& inputs, const Grid& c,
                        bool updates = false);
// C = A, however each of them is cut.
TileOperation recut(const Grid& a, const Grid& c);
// Element (i, j) of `parts` folds row i of A's tiles in column j. Its tiles have one column.
TileOperation fold_tiles(Reduction fold, const Grid& a, const Grid& parts);
// Element i of the column C folds row i of A.
TileOperation fold_rows(Reduction fold, const Grid& a, const Grid& c);
// Brings each tile to a device, or with none to the device that its placement names.
TileOperation fetch(const Grid& a, std::optional<std::size_t> device);
// Leaves each tile at home and nowhere else, with its elements if it `keeps` them.
TileOperation reclaim(const Grid& a, bool keeps);

// Has the host do all of its chains.
void keep_on_host(TileOperation& operation);

// ---- solve.cpp

// The steps of X = X inv(T) within a tile.
void substitution(const Matrix& t, const Matrix& x, Emit emit);
// X = X inv(T), for a triangular T.
TileOperation solve(const Grid& t, const Grid& x, Index side);

// ---- cholesky.cpp

// The lower triangle of A = L, where A = L L'. With `clears`, the upper one becomes zero.
TileOperation cholesky(const Grid& a, bool clears, LapackInfo* info, Index side);

// ---- lu.cpp: the tiles of A and B are whole columns, and those of the pivots as tall as A's are
// wide.

// A = L \ U, where A = P L U. `side` columns of tiles are updated together.
std::vector<TileOperation> lu(const Grid& a, const Grid& pivots, Pivot* pivots_home,
                              LapackInfo* info, Index side);
// B = P' B, or `backwards` P B. It waits for `permit`, and fails with it.
TileOperation permute(const Grid& pivots, const Grid& permit, const Grid& b, bool backwards);
// Makes `permit` once the factorisation has ended, unless that was singular.
TileOperation require_regular(const Grid& pivots, LapackInfo* info, const Grid& permit);

}  // namespace tessera::tiled
