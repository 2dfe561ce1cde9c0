// What the planner hands to an operation, and what the scheduler asks of one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "core/product.hpp"

namespace tessera {

// A box of work for one device, with the way to cut and order it.
//
// The tiles of C are grouped into blocks that fit the device's budget. Within a block they are
// taken in a growing square, since each new panel of A or B then brings the most work with it. That
// order alone would starve the device at the start, so the first `lead_tiles` tiles do their first
// `lead_steps` steps along k together.
struct Share {
  std::size_t device = 0;
  Box box;
  Family family = Family::blas;
  Index tile_rows = 1;
  Index tile_columns = 1;
  Index tile_depth = 1;
  Index block_rows = 1;  // in tiles
  Index block_columns = 1;
  Index lead_tiles = 0;
  Index lead_steps = 0;
  Index tiles_done = 0;  // of a strip of a triangular product, which is taken up again
  double lookahead = 0;  // seconds of kernels to keep queued, which covers the uploads

  [[nodiscard]] Box first_tile() const {
    return {{box.rows.first, std::min(tile_rows, box.rows.count)},
            {box.columns.first, std::min(tile_columns, box.columns.count)},
            {box.depth.first, std::min(tile_depth, box.depth.count)}};
  }

  // The growing square, so far `rows` by `columns` tiles of a grid: does a row come next?
  [[nodiscard]] bool grows_by_row(Index rows, Index columns, Index all_rows,
                                  Index all_columns) const {
    return rows < all_rows &&
           (columns == all_columns || rows * tile_rows <= columns * tile_columns);
  }
};

// A stream of tasks for each device, made only as they are asked for.
class Operation {
 public:
  virtual ~Operation() = default;

  // Appends a share to its device's stream.
  virtual void add(const Share& share) = 0;

  // The device's next task, or null. It stays the next one until `pop`.
  virtual const Task* peek(std::size_t device) = 0;
  virtual void pop(std::size_t device) = 0;

  // The share that the device's next task belongs to. There must be a next task.
  [[nodiscard]] virtual const Share& current_share(std::size_t device) const = 0;

  // For operations whose chains can move to another device. The last chain of the stream, as a
  // share of its own, unless it has started.
  [[nodiscard]] virtual std::optional<Share> last_chain(std::size_t /*device*/) const {
    return std::nullopt;
  }
  virtual void drop_last_chain(std::size_t /*device*/) {}
  // The flops of the boxes in the stream, counted as if they were real.
  [[nodiscard]] virtual double flops_left(std::size_t /*device*/) const { return 0; }

  // Ends the stream, and returns the chains that had not started.
  virtual std::vector<Box> abandon(std::size_t device) = 0;
};

}  // namespace tessera
