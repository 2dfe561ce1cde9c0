// Products as calls of this thread's BLAS, which blas_library.hpp finds.
#pragma once

#include "core/product.hpp"

namespace tessera::host {

bool blas_reads(const Matrix& matrix);
// A general product of such matrices with a plain result, in any 64-bit sizes but 0.
void gemm(const Product& product);

bool blas_takes_triangle(const Product& product);
void triangular(const Product& product);

}  // namespace tessera::host
