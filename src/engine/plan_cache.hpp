// The latest plans. Planning for several devices can take as long as a GPU needs for the product.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace tessera {

// Thread-safe. All of its plans must be made under the same settings.
class PlanCache {
 public:
  // An earlier plan for a product of this form on these workers, unless their speeds have drifted
  // since; or else the one that `make` gives.
  Plan plan(const Product& product, std::span<const Worker> workers,
            const std::function<Plan()>& make);

 private:
  struct Entry {
    std::vector<Index> form;
    std::vector<double> speeds;
    Plan plan;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // the most recently used first
};

}  // namespace tessera
