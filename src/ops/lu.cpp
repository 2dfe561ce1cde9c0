// LU with partial pivoting on columns of tiles. A column stays on one device while it takes the
// update of each panel to its left, as soon as that is done, and then goes to the host as a panel.
#include "ops/tiled.hpp"

namespace tessera::tiled {
namespace {

// Of one product, which a kernel must be able to index and a budget to hold the inputs of.
constexpr Index tallest_product = 8192;

Step swapping(const Matrix& pivots, const Matrix& columns, bool backwards = false) {
  return Step::of(Kernel::swap_rows, columns, {pivots}, backwards ? -1 : 1);
}

// What panel p does to some columns C on its right.
void update(const Matrix& panel, const Matrix& pivots, const Matrix& c, Emit emit) {
  const Range top = pivots.region.rows;
  const Range own{0, top.count};
  const Range all{0, c.columns()};
  // C = P(p)' C
  emit(swapping(pivots, c));
  // C(top) = inv(L(top)) C(top)
  const Matrix l = triangle_of(panel.block(top, own), true, Structure::unit_triangular);
  substitution(l.transpose(), c.block(top, all).transpose(), emit);
  // C(below) -= L(below) C(top)
  for (Index first = top.end(); first < c.rows(); first += tallest_product) {
    const Range below{first, std::min(tallest_product, c.rows() - first)};
    emit(Step::product(-1, panel.block(below, own), c.block(top, all), c.block(below, all), true));
  }
}

}  // namespace

std::vector<TileOperation> lu(const Grid& a, const Grid& pivots, Pivot* pivots_home,
                              LapackInfo* info, Index side) {
  const Index panels = pivots.rows();
  // Chain 2j is column j, and chain 2j + 1 announces the pivots that its panel has written.
  const auto chain = [=](Index index) {
    const Index j = index / 2;
    if (index % 2 == 1) {
      return TileChain{.tile = pivots(std::min(j, panels - 1), 0),
                       .stages = j < panels ? 1 : 0,
                       .ends_on_host = true};
    }
    // One past the last panel goes home too, before the swaps below change what it was made from.
    return TileChain{.tile = a(0, j),
                     .updates = true,
                     .stages = std::min(j, panels) + 1,
                     .ends_on_host = true,
                     .group = j / side,
                     .group_size = std::min(side, a.columns() - j / side * side)};
  };
  const auto stage = [=](Index index, Index p, Emit emit) {
    const Index j = index / 2;
    if (index % 2 == 1) return emit(Step::of(Kernel::none, pivots(j, 0), {a(0, j)}));
    if (p == panels) return emit(Step::of(Kernel::none, a(0, j)));
    if (p < j) return update(a(0, p), pivots(p, 0), a(0, j), emit);
    const Range columns = a.column_range(j);
    Step panel = Step::of(
        Kernel::lu, a.matrix.block({columns.first, a.matrix.rows() - columns.first}, columns));
    panel.info = info;
    panel.pivots = pivots_home + columns.first;
    emit(panel);
  };

  // L(j) = P(last)' ... P(j + 1)' L(j)
  const auto later_chain = [=](Index j) {
    return TileChain{
        .tile = a(0, j), .updates = true, .stages = panels - 1 - j, .device = the_host};
  };
  const auto later_stage = [=](Index j, Index stage, Emit emit) {
    emit(swapping(pivots(j + 1 + stage, 0), a(0, j)));
  };
  return {{2 * a.columns(), chain, stage}, {panels, later_chain, later_stage}};
}

TileOperation permute(const Grid& pivots, const Grid& permit, const Grid& b, bool backwards) {
  const Index panels = pivots.rows();
  return {
      b.columns(),
      [=](Index j) { return TileChain{.tile = b(0, j), .updates = true, .stages = panels + 1}; },
      [=](Index j, Index stage, Emit emit) {
        if (stage == 0) return emit(Step::of(Kernel::none, {}, {permit(0, 0)}));
        const Index p = backwards ? panels - stage : stage - 1;
        emit(swapping(pivots(p, 0), b(0, j), backwards));
      }};
}

TileOperation require_regular(const Grid& pivots, LapackInfo* info, const Grid& permit) {
  return {1, [=](Index) { return TileChain{.tile = permit(0, 0), .ends_on_host = true}; },
          [=](Index, Index, Emit emit) {
            Step step =
                Step::of(Kernel::require_regular, permit(0, 0), {pivots(pivots.rows() - 1, 0)});
            step.info = info;
            emit(step);
          }};
}

}  // namespace tessera::tiled
