// Triangular solves on tiles. Views bring every form down to X = X inv(T).
#include "core/device.hpp"
#include "ops/tiled.hpp"

namespace tessera::tiled {
namespace {

Matrix general(Matrix view) {
  view.structure = Structure::general;
  return view;
}

}  // namespace

void substitution(const Matrix& t, const Matrix& x, Emit emit) {
  const Index order = t.rows();
  const Range rows{0, x.rows()};
  // Substitution is slower than GEMM, so its blocks are well below what the kernel takes.
  const Index width = order <= largest_triangle / 2 ? order : largest_triangle / 2;
  for (Index done = 0; done < order; done += width) {
    const Index count = std::min(width, order - done);
    const Index left = order - done - count;
    const Range j{t.is_upper() ? done : left, count};
    const Range rest{t.is_upper() ? j.end() : 0, left};
    // X(j) = X(j) inv(T(j, j))
    emit(Step::of(Kernel::substitute, x.block(rows, j), {t.block(j, j)}));
    // X(rest) -= X(j) T(j, rest)
    if (left > 0) {
      emit(Step::product(-1, x.block(rows, j), general(t.block(j, rest)), x.block(rows, rest),
                         true));
    }
  }
}

TileOperation solve(const Grid& t, const Grid& x, Index side) {
  // The column of tiles that is done at a turn.
  const auto column = [=](Index turn) {
    return t.matrix.is_upper() ? turn : x.columns() - 1 - turn;
  };
  const auto chain = [=](Index index) {
    const auto [i, turn, block, block_size] = position_of(index, x, side);
    return TileChain{.tile = x(i, column(turn)),
                     .updates = true,
                     .stages = turn + 1,
                     .group = block,
                     .group_size = block_size};
  };
  const auto stage = [=](Index index, Index stage, Emit emit) {
    const auto [i, turn, block, block_size] = position_of(index, x, side);
    const Index j = column(turn);
    const Index p = column(stage);
    if (p == j) return substitution(t(j, j), x(i, j), emit);
    // X(i, j) -= X(i, p) T(p, j)
    emit(Step::product(-1, x(i, p), general(t(p, j)), x(i, j), true));
  };
  return {x.tiles(), chain, stage};
}

}  // namespace tessera::tiled
