// GEMM on tiles.
#include "ops/tiled.hpp"

namespace tessera::tiled {

TileOperation product(double alpha, const Grid& a, const Grid& b, Scalar beta, const Grid& c,
                      Index side) {
  const auto chain = [=](Index index) {
    const auto [i, j, block, block_size] = position_of(index, c, side);
    return TileChain{.tile = c(i, j),
                     .updates = beta != 0.0,
                     .stages = a.columns(),
                     .group = block,
                     .group_size = block_size};
  };
  const auto stage = [=](Index index, Index p, Emit emit) {
    const auto [i, j, block, block_size] = position_of(index, c, side);
    // C(i, j) = beta C(i, j)
    if (p == 0 && beta != 0.0 && beta != 1.0) emit(Step::of(Kernel::add, c(i, j), {c(i, j)}, beta));
    // C(i, j) += alpha A(i, p) B(p, j)
    emit(Step::product(alpha, a(i, p), b(p, j), c(i, j), p > 0 || beta != 0.0));
  };
  return {c.tiles(), chain, stage};
}

TileOperation checked_product(double alpha, const Grid& a, const Grid& b, const Grid& c, Index side,
                              double input_rounding) {
  const TileOperation plain = product(alpha, a, b, 0, c, side);
  const auto chain = [=](Index index) {
    TileChain made = plain.chain(index);
    ++made.stages;
    made.ends_on_host = true;
    return made;
  };
  const auto stage = [=](Index index, Index stage, Emit emit) {
    if (stage < a.columns()) return plain.stage(index, stage, emit);
    const auto [i, j, block, block_size] = position_of(index, c, side);
    for (Index p = 0; p < a.columns(); ++p) emit(Step::of(Kernel::none, {}, {a(i, p), b(p, j)}));
    const Range depth{0, a.matrix.columns()};
    Step check = Step::product(alpha, a.matrix.block(c.row_range(i), depth),
                               b.matrix.block(depth, c.column_range(j)), c(i, j), false);
    check.kernel = Kernel::check;
    check.input_count = 0;
    check.beta = input_rounding;
    emit(check);
  };
  return {c.tiles(), chain, stage};
}

}  // namespace tessera::tiled
