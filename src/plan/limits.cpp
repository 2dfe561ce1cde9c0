#include "plan/limits.hpp"

#include <algorithm>

namespace tessera {
namespace {

constexpr double most_tasks = 1e7;
constexpr double most_tiles = 1e6;

double pieces(Index extent, Index edge) { return static_cast<double>(ceil_div(extent, edge)); }

void check_count(double count, double limit, const char* what, Index edge) {
  if (edge >= least_free_edge || count <= limit) return;
  throw Failure(Fault::setting,
                "tiles of edge {} make {:.3g} {}, but below an edge of {} the limit is {:.0f}; "
                "raise tile, or device-memory if that keeps them small",
                edge, count, what, least_free_edge, limit);
}

}  // namespace

void check_tasks(double tasks, Index edge) {
  check_count(tasks, most_tasks, "tasks of this call", edge);
}

void check_tasks(const Box& box, Index edge, Index times) {
  if (edge >= least_free_edge) return;
  check_tasks(pieces(box.rows.count, edge) * pieces(box.columns.count, edge) *
                  pieces(box.depth.count, edge) * static_cast<double>(times),
              edge);
}

void check_tasks(const Plan& plan) {
  double tasks = 0;
  Index edge = 1;
  for (const Share& share : plan.shares) {
    const Index own = std::max({share.tile_rows, share.tile_columns, share.tile_depth});
    if (own >= least_free_edge) continue;
    const Box& box = share.box;
    tasks += pieces(box.rows.count, share.tile_rows) *
             pieces(box.columns.count, share.tile_columns) *
             pieces(box.depth.count, share.tile_depth);
    edge = std::max(edge, own);
  }
  check_tasks(tasks, edge);
}

void check_tiles(Index rows, Index columns, Index tile_rows, Index tile_columns) {
  check_count(pieces(rows, tile_rows) * pieces(columns, tile_columns), most_tiles,
              "tiles of one matrix", std::max(tile_rows, tile_columns));
}

}  // namespace tessera
