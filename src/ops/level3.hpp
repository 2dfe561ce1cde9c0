// The level-3 routines, each as one or two products on views. Operands come with op() applied.
#pragma once

#include <array>

#include "core/product.hpp"

namespace tessera::level3 {

// C = alpha A B + beta C. GEMMT is this with a triangular C, SYMM and HEMM with a structured A or
// B.
Product gemm(Scalar alpha, const Matrix& a, const Matrix& b, Scalar beta, const Matrix& c,
             Epilogue epilogue = {});

// C = alpha A A' + beta C. The transpose is the conjugate one if C is Hermitian.
Product rank_k(Scalar alpha, const Matrix& a, Scalar beta, const Matrix& c);

// C = alpha A B' + alpha' B A' + beta C, in two passes.
std::array<Product, 2> rank_2k(Scalar alpha, const Matrix& a, const Matrix& b, Scalar beta,
                               const Matrix& c);

// B = alpha B T or alpha T B; or, for a solve, the same with the inverse of T.
Product triangular(Formula formula, bool on_the_left, Scalar alpha, const Matrix& t,
                   const Matrix& b);

}  // namespace tessera::level3
