// Plans for work that can be cut in one direction only: a triangle of C by columns, and a batch by
// items.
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

}  // namespace tessera
