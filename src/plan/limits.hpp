// Refuses tilings so fine that a call would take hours, or its books more memory than its matrices.
#pragma once

#include "plan/plan.hpp"

namespace tessera {

// With tiles of this edge the arithmetic outweighs the books, however many there are.
inline constexpr Index least_free_edge = 128;

// Each throws a Fault::setting if tiles below that edge make too many tasks for one call.
void check_tasks(double tasks, Index edge);
void check_tasks(const Box& box, Index edge, Index times = 1);
void check_tasks(const Plan& plan);
// Or too many tiles for one matrix.
void check_tiles(Index rows, Index columns, Index tile_rows, Index tile_columns);

}  // namespace tessera
