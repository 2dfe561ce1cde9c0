#include "ops/level3.hpp"

#include <utility>

namespace tessera::level3 {
namespace {

Matrix mirror(const Matrix& matrix, const Matrix& c) {
  return matrix.transpose().conjugate(c.structure == Structure::hermitian);
}

}  // namespace

Product gemm(Scalar alpha, const Matrix& a, const Matrix& b, Scalar beta, const Matrix& c,
             Epilogue epilogue) {
  return Product{a, b, c, alpha, beta, false, epilogue}.upright();
}

Product rank_k(Scalar alpha, const Matrix& a, Scalar beta, const Matrix& c) {
  return gemm(alpha, a, mirror(a, c), beta, c);
}

std::array<Product, 2> rank_2k(Scalar alpha, const Matrix& a, const Matrix& b, Scalar beta,
                               const Matrix& c) {
  const Scalar second = c.structure == Structure::hermitian ? std::conj(alpha) : alpha;
  return {gemm(alpha, a, mirror(b, c), beta, c), gemm(second, b, mirror(a, c), 1, c)};
}

Product triangular(Formula formula, bool on_the_left, Scalar alpha, const Matrix& t,
                   const Matrix& b) {
  // (T B)' = B' T'
  const Matrix right = b.transpose(on_the_left);
  return {right, t.transpose(on_the_left), right, alpha, 0, false, {}, formula};
}

}  // namespace tessera::level3
