// Checks a product in quadratic time.
#pragma once

#include <cstddef>

#include "core/error.hpp"
#include "core/product.hpp"
#include "sys/thread_pool.hpp"

namespace tessera {

// Whether `sum` is kernel_alpha A B within rounding, each item of a batch after the other. It has
// the type of the sums. `input_rounding` is the relative error that the kernel may give each input.
//
// Both sides are multiplied by a random vector. That only picks out suspects: a row that disagrees
// is computed again and held to the bound for a dot product, so no correct result is ever refused.
bool is_product(const Product& product, const std::byte* sum, Index leading_dimension,
                double input_rounding, ThreadPool& pool);

inline Failure wrong_result() { return {Fault::wrong, "it gave a wrong result"}; }

}  // namespace tessera
