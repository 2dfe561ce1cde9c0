// Matrices whose factors are known, and come out exactly in any order of the arithmetic.
//
// The entries are small multiples of a half, and the pivots are powers of two.
#pragma once

#include "dense.hpp"

namespace conformance {

struct Factored {
  Dense a;
  Dense factors;  // as they take the place of A; zeros beside a Cholesky factor
  std::vector<std::int64_t> pivots;
};

inline bool in_triangle(tessera_uplo uplo, std::int64_t i, std::int64_t j) {
  return uplo == TESSERA_LOWER ? i >= j : i <= j;
}
// X with `other` outside the triangle.
Dense triangle_of(const Dense& x, tessera_uplo uplo, Complex other = 0);

// With a real and positive diagonal.
Dense random_triangle(Rng& rng, tessera_type type, tessera_uplo uplo, std::int64_t n);

Factored known_cholesky(Rng& rng, tessera_type type, tessera_uplo uplo, std::int64_t n);
// U has a zero on its diagonal in each of `zero_columns`, counted from 1.
Factored known_lu(Rng& rng, tessera_type type, std::int64_t m, std::int64_t n,
                  const std::vector<std::int64_t>& zero_columns = {});

// P L U
Dense from_lu(const Dense& factors, const std::vector<std::int64_t>& pivots);

// Solves with these factors of order n are exact in f32 for solutions up to this magnitude.
inline double largest_exact_solution(std::int64_t n) { return 0x1p24 / (16.0 * n * n); }

}  // namespace conformance
