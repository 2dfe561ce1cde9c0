// Cholesky on tiles. Each tile gathers its updates on one device and is written once. It takes an
// update as soon as that column is done, which is what gives the look-ahead.
#include "ops/tiled.hpp"

namespace tessera::tiled {

TileOperation cholesky(const Grid& a, bool clears, LapackInfo* info, Index side) {
  const auto chain = [=](Index index) {
    const auto [i, j, block, block_size] = position_of(index, a, side);
    if (i < j) return TileChain{.tile = a(i, j), .stages = clears ? 1 : 0};
    return TileChain{.tile = a(i, j),
                     .updates = true,
                     .stages = j + 1,
                     .ends_on_host = i == j,
                     .group = block,
                     .group_size = block_size};
  };
  const auto stage = [=](Index index, Index p, Emit emit) {
    const auto [i, j, block, block_size] = position_of(index, a, side);
    if (i < j) return emit(Step::of(Kernel::add, a(i, j), {}, 0));
    // A(i, j) -= L(i, p) L(j, p)'
    if (p < j) {
      return emit(Step::product(-1, a(i, p), a(j, p).transpose().conjugate(),
                                i == j ? triangle_of(a(j, j), true) : a(i, j), true));
    }
    // L(i, j) = A(i, j) inv(L(j, j)')
    if (i > j)
      return substitution(triangle_of(a(j, j), true).transpose().conjugate(), a(i, j), emit);
    // L(j, j) L(j, j)' = A(j, j)
    Step factor = Step::of(Kernel::cholesky, clears ? a(j, j) : triangle_of(a(j, j), true));
    factor.info = info;
    emit(factor);
  };
  return {a.tiles(), chain, stage};
}

}  // namespace tessera::tiled
