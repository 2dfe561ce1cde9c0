// Operations that touch each element once, and those that only move tiles.
#include "ops/tiled.hpp"

namespace tessera::tiled {
namespace {

Matrix tile_at(const Grid& grid, Index index) {
  return grid(index % grid.rows(), index / grid.rows());
}

Range common(Range one, Range other) {
  const Index first = std::max(one.first, other.first);
  return {first, std::min(one.end(), other.end()) - first};
}

// The tiles of that edge which a range meets.
Range tiles_over(Range range, Index edge) {
  return {range.first / edge, ceil_div(range.end(), edge) - range.first / edge};
}

Step folding(Reduction fold, const Matrix& a, const Matrix& c, bool accumulates) {
  Step step = Step::of(Kernel::reduce, c, {a});
  step.fold = fold;
  step.accumulates = accumulates;
  return step;
}

}  // namespace

TileOperation each_tile(const Step& pattern, const std::vector<Grid>& inputs, const Grid& c,
                        bool updates) {
  for (const Grid& input : inputs) updates |= input.matrix.region.matrix == c.matrix.region.matrix;
  return {c.tiles(),
          [=](Index index) { return TileChain{.tile = tile_at(c, index), .updates = updates}; },
          [=](Index index, Index, Emit emit) {
            Step step = pattern;
            step.output = tile_at(c, index);
            for (const Grid& input : inputs)
              step.operands.at(step.input_count++) = input(index % c.rows(), index / c.rows());
            emit(step);
          }};
}

TileOperation recut(const Grid& a, const Grid& c) {
  const auto rows_of = [=](Index index) { return c.row_range(index % c.rows()); };
  const auto chain = [=](Index index) {
    return TileChain{.tile = tile_at(c, index),
                     .stages = tiles_over(rows_of(index), a.tile_rows).count};
  };
  const auto stage = [=](Index index, Index stage, Emit emit) {
    const Index i = tiles_over(rows_of(index), a.tile_rows).first + stage;
    const Range rows = common(rows_of(index), a.row_range(i));
    const Range wanted = c.column_range(index / c.rows());
    const Range across = tiles_over(wanted, a.tile_columns);
    for (Index j = across.first; j < across.end(); ++j) {
      const Range columns = common(wanted, a.column_range(j));
      emit(Step::of(Kernel::add, c.matrix.block(rows, columns), {a.matrix.block(rows, columns)}));
    }
  };
  return {c.tiles(), chain, stage};
}

TileOperation fold_tiles(Reduction fold, const Grid& a, const Grid& parts) {
  return {a.tiles(), [=](Index index) { return TileChain{.tile = tile_at(parts, index)}; },
          [=](Index index, Index, Emit emit) {
            emit(folding(fold, tile_at(a, index), tile_at(parts, index), false));
          }};
}

TileOperation fold_rows(Reduction fold, const Grid& a, const Grid& c) {
  return {c.rows(), [=](Index i) { return TileChain{.tile = c(i, 0), .stages = a.columns()}; },
          [=](Index i, Index j, Emit emit) { emit(folding(fold, a(i, j), c(i, 0), j > 0)); }};
}

TileOperation fetch(const Grid& a, std::optional<std::size_t> device) {
  return {a.tiles(), [=](Index) { return TileChain{.device = device}; },
          [=](Index index, Index, Emit emit) {
            emit(Step::of(Kernel::none, {}, {tile_at(a, index)}));
          }};
}

TileOperation reclaim(const Grid& a, bool keeps) {
  return {a.tiles(),
          [=](Index index) {
            return TileChain{.tile = tile_at(a, index), .updates = keeps, .ends_on_host = true};
          },
          [=](Index index, Index, Emit emit) { emit(Step::of(Kernel::none, tile_at(a, index))); }};
}

void keep_on_host(TileOperation& operation) {
  operation.chain = [placed_freely = std::move(operation.chain)](Index index) {
    TileChain chain = placed_freely(index);
    chain.device = the_host;
    return chain;
  };
}

}  // namespace tessera::tiled
