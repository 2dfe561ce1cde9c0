// Plans for work that can be cut in one direction only: a triangle of C by columns, a triangular
// product or solve by rows, and a batch by items.
#pragma once

#include <optional>
#include <span>

#include "plan/plan.hpp"

namespace tessera {

bool needs_strips(const Product& product);

// Whether each worker can take several whole items of a batch in one task.
bool batches_well(const Product& product, std::span<const Worker> workers,
                  std::optional<Index> tile);

// By the workers' weights if `fixed`, else the fastest plan found.
Plan plan_strips(const Product& product, std::span<const Worker> workers, std::optional<Index> tile,
                 bool fixed);

// How many tiles of a share of a triangular product one step can take on that worker.
Index tiles_in_deep_step(const Product& product, const Share& share, const Worker& worker);

}  // namespace tessera
