// The mixed-precision solves reach the accuracy of f64, by refinement or without it.
#include <doctest/doctest.h>

#include "factors.hpp"
#include "resident_matrix.hpp"

namespace conformance {
namespace {

struct Refined {
  tessera_status status;
  std::int64_t steps, info;
};

// With a triangle it is Cholesky's solve, and with 0 it is LU's. Checks X if the solve succeeds.
Refined solve_mixed(const Fixture& fixture, Rng& rng, tessera_type type, tessera_uplo uplo,
                    const Dense& a, const Dense& b) {
  const tessera_layout layout = rng.layout();
  const std::int64_t n = a.rows;
  const Operand a_before = stored(uplo == 0 ? a : triangle_of(a, uplo, NAN), type, layout),
                b_before = stored(b, type, layout);
  Operand sa = a_before, sb = b_before, sx = stored(constant(n, b.columns, NAN), type, layout);
  Refined result{TESSERA_OK, -7, -7};
  const auto call = [&](auto function, auto... triangle) {
    return function(fixture.handle(), type, layout, triangle..., n, b.columns, sa.data(),
                    sa.leading_dimension(), sb.data(), sb.leading_dimension(), sx.data(),
                    sx.leading_dimension(), &result.steps, &result.info);
  };
  result.status = uplo == 0 ? call(tessera_gesv_mixed) : call(tessera_posv_mixed, uplo);
  CHECK((sa.same_as(a_before) && sb.same_as(b_before) && sx.sentinels_intact()));
  if (result.status != TESSERA_OK) return result;

  CHECK(result.info == 0);
  const Dense x = op(sx);
  Dense residual = a * x;
  add(residual, -1, b);
  const Dense sizes = tabulate(n, n, [&](auto i, auto j) { return std::abs(a(i, j)); });
  const double bound = 4 * std::sqrt(n) * unit_roundoff(type) * largest(sizes * constant(n, 1, 1));
  for (std::int64_t j = 0; j < b.columns; ++j) {
    const auto size = [&](const Dense& y) {
      return largest(tabulate(n, 1, [&](auto i, auto) { return y(i, j); }));
    };
    CHECK(size(residual) <= bound * size(x));
  }
  return result;
}

// `test` gets a well-conditioned matrix for each of the solves, and a function that runs that
// solve.
template <class Test>
void for_each_solve(Test test) {
  const Fixture fixture({{"tile", "16"}, {"split", "even"}});
  Rng rng;
  constexpr std::int64_t n = 45;
  for (const tessera_type type : {TESSERA_F64, TESSERA_C128}) {
    for (const tessera_uplo uplo : {0, +TESSERA_LOWER, +TESSERA_UPPER}) {
      INFO(std::string(format_of(type).name), ", uplo ", uplo);
      Dense a = random_reals(rng, type, n, n);
      if (uplo != 0) {
        add(a, 1, op(a, TESSERA_CONJUGATE_TRANSPOSE));
        for (std::int64_t i = 0; i < n; ++i) a(i, i) += n;
      }
      test(a, random_reals(rng, type, n, rng.between(2, 20)), [&](const Dense& x, const Dense& y) {
        return solve_mixed(fixture, rng, type, uplo, x, y);
      });
    }
  }
  fixture.expect_work_on_target();
}

}  // namespace

TEST_SUITE_BEGIN("mixed solves");

TEST_CASE("a well-conditioned system is refined") {
  for_each_solve([](const Dense& a, Dense b, auto solve) {
    // Each column must converge by its own size, and one of zeros at once.
    for (std::int64_t i = 0; i < b.rows; ++i) {
      b(i, 0) = 0;
      b(i, 1) *= 0x1p-30;
    }
    const Refined result = solve(a, b);
    CHECK(result.status == TESSERA_OK);
    CHECK(result.steps >= 1);
    CHECK(result.steps <= 6);
  });
}

TEST_CASE("a system that is singular in f32 is solved in f64") {
  for_each_solve([](Dense a, const Dense& b, auto solve) {
    for (std::int64_t i = 0; i < a.rows; ++i) a(i, 30) = a(i, 3);
    for (std::int64_t j = 0; j < a.rows; ++j) a(30, j) = a(3, j);
    a(30, 30) *= 1 + 0x1p-36;
    const Refined result = solve(a, b);
    CHECK(result.status == TESSERA_OK);
    CHECK(result.steps == -1);
  });
}

TEST_CASE("numbers beyond the range of f32") {
  for_each_solve([](const Dense& a, const Dense& b, auto solve) {
    for (const double scale : {0x1p200, 0x1p-200}) {
      CAPTURE(scale);
      CHECK(solve(scaled(scale, a), b).status == TESSERA_OK);
      CHECK(solve(a, scaled(scale, b)).status == TESSERA_OK);
    }
    Dense wide = a;
    wide(7, 7) = 0x1p400;
    const Refined result = solve(wide, b);
    CHECK(result.status == TESSERA_OK);
    CHECK(result.steps == -1);
  });
}

TEST_CASE("a system that is singular in f64 too") {
  for_each_solve([](Dense a, const Dense& b, auto solve) {
    for (std::int64_t i = 0; i < a.rows; ++i) a(i, 20) = a(20, i) = 0;
    const Refined result = solve(a, b);
    CHECK((result.status == TESSERA_SINGULAR || result.status == TESSERA_NOT_POSITIVE_DEFINITE));
    CHECK(result.info == 21);
    CHECK(solve(Dense(0, 0), Dense(0, 2)).status == TESSERA_OK);
  });
}

TEST_SUITE_END();

TEST_CASE("threads share the passes over a large matrix") {
  const Fixture fixture({{"devices", "host"}, {"min-flops", ""}});
  Rng rng;
  constexpr std::int64_t n = 1500;
  Dense a = random_reals(rng, TESSERA_F64, n, n);
  add(a, 1, op(a, TESSERA_TRANSPOSE));
  for (std::int64_t i = 0; i < n; ++i) a(i, i) += n;
  const Dense b = random_reals(rng, TESSERA_F64, n, 1);
  for (const tessera_uplo uplo : {0, 0, +TESSERA_LOWER, +TESSERA_UPPER}) {
    const Refined result = solve_mixed(fixture, rng, TESSERA_F64, uplo, a, b);
    CHECK(result.status == TESSERA_OK);
    CHECK(result.steps >= 1);
  }
}

}  // namespace conformance
