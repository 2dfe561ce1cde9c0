#include "plan/pipeline.hpp"

#include <algorithm>
#include <cmath>

namespace tessera {
namespace {

constexpr double most_stages = 24;

// A box in tiles. Ragged ones count as fractions.
struct ShareGrid {
  double rows;
  double columns;
  double steps;
};

ShareGrid grid_of(const Share& share) {
  const auto ratio = [](Range range, Index tile) {
    return static_cast<double>(range.count) / static_cast<double>(tile);
  };
  return {ratio(share.box.rows, share.tile_rows), ratio(share.box.columns, share.tile_columns),
          ratio(share.box.depth, share.tile_depth)};
}

// One block of `rows` by `columns` tiles and `steps` along k.
double block_seconds(const Pipeline& tile, const Share& share, double rows, double columns,
                     double steps) {
  const auto upload = [&](double side) {
    return std::min(side, rows) * tile.upload_a + std::min(side, columns) * tile.upload_b;
  };
  const auto tiles = [&](double side) { return std::min(side, rows) * std::min(side, columns); };
  const double longest = std::max(rows, columns);
  if (!tile.overlaps) {
    return steps * upload(longest) + tiles(longest) * (steps * tile.kernel + tile.download);
  }

  // Each variable is the time at which a lane has done all that it has been given so far.
  double uploaded = 0;
  double computed = 0;
  double downloaded = 0;

  const double lead_steps = std::min(static_cast<double>(share.lead_steps), steps);
  const double lead_tiles = std::min(static_cast<double>(share.lead_tiles), tiles(longest));
  const double lead_side = std::max(std::sqrt(lead_tiles), lead_tiles / std::min(rows, columns));
  if (lead_steps > 0) {
    const double step_kernels = lead_tiles * tile.kernel;
    uploaded = lead_steps * upload(lead_side);
    // Even the first step grows, so about half of its upload passes with the device idle.
    const double start = std::max(upload(1), upload(lead_side) / 2);
    computed = std::max(start + lead_steps * step_kernels, uploaded + step_kernels / 2);
  }

  // The square grows by a row or a column at a time: half a tile a side.
  const double stride = std::max(0.5, longest / most_stages);
  for (double side = 0; side < longest;) {
    const double next = std::min(longest, side == 0 ? 1 : side + stride);
    const auto steps_left = [&](auto amount) {
      const double led = amount(std::min(next, lead_side)) - amount(std::min(side, lead_side));
      return steps * (amount(next) - amount(side)) - lead_steps * led;
    };
    const double kernels = steps_left(tiles) * tile.kernel;
    const double new_tiles = tiles(next) - tiles(side);
    const double chain = kernels / std::max(1.0, new_tiles);
    uploaded += steps_left(upload);
    // The first chain of a stage runs while its panel arrives; the rest wait for all of it.
    const double first_done = std::max(computed + chain, uploaded + tile.kernel);
    computed = first_done + kernels - chain;
    downloaded = std::max(std::max(downloaded, first_done) + new_tiles * tile.download,
                          computed + std::min(1.0, new_tiles) * tile.download);
    side = next;
  }
  return downloaded;
}

}  // namespace

double Pipeline::seconds(const Share& share) const {
  const auto [rows, columns, steps] = grid_of(share);
  const double down = std::ceil(rows / static_cast<double>(share.block_rows));
  const double across = std::ceil(columns / static_cast<double>(share.block_columns));
  return down * across * block_seconds(*this, share, rows / down, columns / across, steps);
}

double Pipeline::busiest_lane(const Share& share) const {
  const auto [rows, columns, steps] = grid_of(share);
  return std::max({steps * (rows * upload_a + columns * upload_b), rows * columns * steps * kernel,
                   rows * columns * download});
}

}  // namespace tessera
