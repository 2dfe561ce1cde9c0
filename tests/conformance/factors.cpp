#include "factors.hpp"

namespace conformance {

Dense triangle_of(const Dense& x, tessera_uplo uplo, Complex other) {
  return tabulate(x.rows, x.columns,
                  [&](auto i, auto j) { return in_triangle(uplo, i, j) ? x(i, j) : other; });
}

Dense random_triangle(Rng& rng, tessera_type type, tessera_uplo uplo, std::int64_t n) {
  return triangle_of(tabulate(n, n,
                              [&](auto i, auto j) {
                                return i == j ? Complex(1 << rng.between(0, 2))
                                              : random_integer(rng, type, 1);
                              }),
                     uplo);
}

Factored known_cholesky(Rng& rng, tessera_type type, tessera_uplo uplo, std::int64_t n) {
  const Dense factor = random_triangle(rng, type, uplo, n);
  const Dense mirror = op(factor, TESSERA_CONJUGATE_TRANSPOSE);
  return {uplo == TESSERA_LOWER ? factor * mirror : mirror * factor, factor, {}};
}

Factored known_lu(Rng& rng, tessera_type type, std::int64_t m, std::int64_t n,
                  const std::vector<std::int64_t>& zero_columns) {
  const auto is_zero = [&](std::int64_t j) { return std::ranges::count(zero_columns, j + 1) > 0; };
  // No entry of L reaches 1, so there is only one right choice of each pivot.
  const std::vector<Complex> multipliers{0, 0.5, -0.5, is_complex(type) ? Complex(0, 0.5) : 0};
  const Dense factors = tabulate(m, n, [&](auto i, auto j) -> Complex {
    if (i < j) return 2.0 * random_integer(rng, type, 1);
    if (is_zero(j)) return 0;
    return i == j ? rng.one_of<double>({-4, -2, 2, 4}) : rng.one_of(multipliers);
  });
  std::vector<std::int64_t> pivots(std::min(m, n));
  for (std::int64_t j = 0; j < std::ssize(pivots); ++j)
    pivots[j] = is_zero(j) ? j + 1 : rng.between(j + 1, m);
  return {from_lu(factors, pivots), factors, pivots};
}

Dense from_lu(const Dense& factors, const std::vector<std::int64_t>& pivots) {
  const std::int64_t k = std::ssize(pivots);
  const Dense l = tabulate(factors.rows, k,
                           [&](auto i, auto j) { return i > j ? factors(i, j) : Complex(i == j); });
  const Dense u = tabulate(k, factors.columns,
                           [&](auto i, auto j) { return i <= j ? factors(i, j) : Complex(); });
  Dense a = l * u;
  for (std::int64_t j = 0; j < a.columns; ++j) {
    for (std::int64_t i = k - 1; i >= 0; --i) std::swap(a(i, j), a(pivots[i] - 1, j));
  }
  return a;
}

}  // namespace conformance
