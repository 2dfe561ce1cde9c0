// A matrix against one column. That is bound by memory, and a level-3 routine would take several
// passes over the matrix where these take one. Their bits do not depend on the pool.
#pragma once

#include "core/product.hpp"
#include "sys/thread_pool.hpp"

namespace tessera::host {

// y -= A x, for a general or Hermitian A.
void subtract_product(const Matrix& a, const Matrix& x, const Matrix& y, ThreadPool& pool);

// x = inv(T) x, by substitution.
void substitute(const Matrix& t, const Matrix& x, ThreadPool& pool);

}  // namespace tessera::host
