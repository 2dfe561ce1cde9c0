// The boxes of a product that C holds already. From them the host can finish the product whatever
// has become of the scheduler, and without allocating.
#pragma once

#include <vector>

#include "core/function_ref.hpp"
#include "core/product.hpp"

namespace tessera {

class Written {
 public:
  // Makes room for one more `add`. It comes before the command that writes, since it may throw.
  void expect();
  // Boxes never overlap.
  void add(const Box& box) noexcept;

  // Cuts the rest of the product into boxes. One that does not start at depth 0 adds to what C
  // holds.
  void for_rest(const Box& whole, FunctionRef<void(const Box&)> each);

 private:
  std::vector<Box> boxes_;
  std::size_t expected_ = 0;
};

}  // namespace tessera
