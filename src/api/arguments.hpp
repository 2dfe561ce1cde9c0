// Checks the arguments of the C interface, and resolves layouts and transposes into views.
#pragma once

#include <tessera/tessera.h>

#include "core/task.hpp"

namespace tessera {

Type type_from(tessera_type type);
bool is_row_major(tessera_layout layout);
bool is_transposed(tessera_transpose transpose, const char* name);

// An operand in the caller's memory, as CBLAS describes it.
struct Borrowed {
  const void* data;
  Index leading_dimension;
  tessera_transpose transpose = TESSERA_NO_TRANSPOSE;
};

Product borrowed_product(Type type, tessera_layout layout, Index m, Index n, Index k, double alpha,
                         Borrowed a, Borrowed b, double beta, Borrowed c);

// Checks that three views fit together.
Product product_of(double alpha, const Matrix& a, const Matrix& b, double beta, const Matrix& c);

}  // namespace tessera
