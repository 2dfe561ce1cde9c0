// Every kind of product on the calling thread, with the system BLAS doing the bulk.
#pragma once

#include <functional>

#include "core/product.hpp"

namespace tessera::host {

// No dimension may be 0. It takes at most some tens of megabytes, whatever the sizes, and works in
// small blocks on the stack if it cannot have them.
void run(const Product& product);

// Whether a general product is too small for the BLAS to share among its threads.
bool stays_on_one_core(const Product& product);
Range Box::* longest_side(const Box& box);

// For a routine that comes down to products, and can leave them to others.
using Runner = std::function<void(const Product&)>;
inline void run_here(const Product& product) { run(product); }

// A triangular product or solve, in two halves of its columns.
void run_halves(const Product& product, const Runner& run = run_here);

}  // namespace tessera::host
