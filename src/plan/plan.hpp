// Plans a product: who does which box of it, in which tiles and in what order. Pure functions.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/operation.hpp"
#include "plan/tiling.hpp"

namespace tessera {

struct Plan {
  std::vector<Share> shares;
  double seconds = 0;                     // predicted
  bool splits_k = false;                  // then the product must be run as a partial one
  std::vector<std::size_t> thieves = {};  // the devices between which chains may move while it runs
};

// The fastest plan found, which may leave devices idle. `workers` is not empty.
Plan plan_by_speed(const Product& product, std::span<const Worker> workers,
                   std::optional<Index> tile);

// Work in proportion to the workers' weights.
Plan plan_by_weight(const Product& product, std::span<const Worker> workers,
                    std::optional<Index> tile);

// Deals out given boxes, each to the worker that would end it first.
Plan plan_boxes(const Product& product, std::span<const Box> boxes, std::span<const Worker> workers,
                std::optional<Index> tile);

}  // namespace tessera
