// Every kind of product on the calling thread, with the system BLAS doing the bulk.
#pragma once

#include "core/task.hpp"

namespace tessera::host {

// No dimension may be 0. It takes at most some tens of megabytes, whatever the sizes.
void run(const Product& product);

// Some columns of a triangular product or solve, once those that come before them are done.
void run_columns(const Product& product, Range columns);

}  // namespace tessera::host
