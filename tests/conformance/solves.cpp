// TRSM is as accurate as substitution, on ill-conditioned systems and at the ends of the range.
#include <doctest/doctest.h>

#include "trial.hpp"

namespace conformance {
namespace {

// Its exponents reach so far that no product of doubles overflows or underflows.
using Wide = std::complex<long double>;

// Substitution in any order leaves |B - T X| <= gamma(k) |T| |X| in each entry, and a few times
// that in complex arithmetic. Each product may also lose `underflow`.
// Multiplying by inverted blocks does not meet this.
void expect_backward_stable(const Fixture& fixture, Trial& trial, double underflow = 0) {
  const Call& call = trial.call;
  INFO(call.text());
  const Dense t = whole(call, trial.a), b = op(trial.c);
  trial.run(fixture);
  const Dense x = op(trial.c);
  const long double steps = is_complex(call.type) ? 3 * call.k + 8 : call.k + 2;
  std::string wrong;
  for (std::int64_t j = 0; j < call.n; ++j) {
    for (std::int64_t i = 0; i < call.m; ++i) {
      Wide residual = b(i, j);
      long double magnitude = 0;
      for (std::int64_t l = 0; l < call.k; ++l) {
        const Wide term = call.side == TESSERA_LEFT ? Wide(t(i, l)) * Wide(x(l, j))
                                                    : Wide(x(i, l)) * Wide(t(l, j));
        residual -= term;
        magnitude += std::sqrt(std::norm(term));
      }
      const long double bound = steps * (unit_roundoff(call.type) * magnitude + underflow);
      if (wrong.empty() && !(std::isfinite(bound) && std::abs(residual) <= bound)) {
        wrong = join("X(", i, ", ", j, ") is ", x(i, j), ", and its equation is off by ",
                     std::abs(residual), " where ", bound, " is allowed");
      }
    }
  }
  CHECK(wrong == std::string());
}

Complex scaled(Complex x, int exponent) {
  return {std::ldexp(x.real(), exponent), std::ldexp(x.imag(), exponent)};
}

// Calls `test` with a system in each type and on each side, and a solution in (-1/4, 1/4). Entries
// of A are in (-1, 1), and each part of a pivot is above 1/2 in magnitude.
template <class Test>
void on_random_systems(const Fixture& fixture, std::int64_t order, Test test) {
  Rng rng;
  for (const tessera_type type : fixture.blas_types()) {
    for (const tessera_side side : {TESSERA_LEFT, TESSERA_RIGHT}) {
      const bool left = side == TESSERA_LEFT;
      Call call = random_call(rng, TESSERA_TRSM, type, left ? order : 3, left ? 3 : order, 0);
      call.side = side;
      call.alpha = 1;
      call.diagonal = TESSERA_NON_UNIT;
      Trial trial(call);
      std::mt19937_64 random(call.seed);
      trial.a.fill_reals(random);
      trial.c.fill_reals(random);
      const auto away = [](double x) { return std::copysign(0.5, x) + 0.49 * x; };
      for (std::int64_t i = 0; i < order; ++i) {
        trial.a.set(i, i, {away(trial.a.at(i, i).real()), away(trial.a.at(i, i).imag())});
      }
      Dense solution = op(trial.c);
      for (Complex& entry : solution.entries) entry /= 4;
      test(trial, solution);
    }
  }
}

bool has_subnormals(const Fixture& fixture, tessera_type type) {
  const Format& format = format_of(type);
  Trial probe({.type = format.real, .m = 8, .n = 8, .k = 1});
  probe.a.fill(std::ldexp(1, format.min_exponent - 5));
  probe.b.fill(0.5);
  probe.run(fixture);
  return probe.error().empty();
}

// Scales whole equations by powers of two, which leaves the solution as it is.
void solve_with_scaled_equations(const Fixture& fixture, Trial& trial, const Dense& solution) {
  const Call& call = trial.call;
  const Format& format = format_of(call.type);
  const bool subnormals = has_subnormals(fixture, call.type);
  // Squares of the middle ones leave the range, and so do the reciprocals of the outer ones.
  std::vector<int> exponents{format.max_exponent, format.max_exponent / 2 + 8, 0,
                             format.min_exponent / 2 - 8, format.min_exponent + format.digits};
  if (subnormals) exponents.insert(exponents.end(), {format.min_exponent, format.min_exponent - 6});
  const bool by_rows = (call.side == TESSERA_LEFT) == (call.trans_a == TESSERA_NO_TRANSPOSE);
  for (std::int64_t j = 0; j < call.k; ++j) {
    for (std::int64_t i = 0; i < call.k; ++i) {
      // With a dominant diagonal, no partial sum passes the largest number.
      const Complex entry = trial.a.at(i, j) / static_cast<double>(i == j ? 1 : 2 * call.k);
      trial.a.set(i, j, scaled(entry, exponents[(by_rows ? i : j) % exponents.size()]));
    }
  }
  trial.aim_at(solution);
  const int least = format.min_exponent - (subnormals ? format.digits : 1);
  expect_backward_stable(fixture, trial, std::ldexp(1, least));
}

}  // namespace

TEST_SUITE_BEGIN("level3");

TEST_CASE("a triangular solve by hand") {
  const Fixture fixture;
  for (const tessera_type type : fixture.blas_types()) {
    Trial trial({.routine = TESSERA_TRSM, .type = type, .m = 3, .n = 1});
    const std::array<double, 9> rows{1, 0, 0, 2, -1, 0, 3, -2, 1};
    const std::array<double, 3> b{-1, -1, 0.5}, x{-1, -1, 1.5};
    for (int i = 0; i < 9; ++i) trial.a.set(i / 3, i % 3, rows.at(i));
    for (int i = 0; i < 3; ++i) trial.c.set(i, 0, b.at(i));
    trial.run(fixture);
    for (int i = 0; i < 3; ++i) CHECK(trial.c.at(i, 0) == Complex(x.at(i)));
  }
  expect_all_offloaded(fixture);
}

TEST_CASE("an ill-conditioned solve has the backward error of substitution") {
  for (const char* tile : {"", "16"}) {
    const Fixture fixture({{"tile", tile}, {"split", "even"}});
    on_random_systems(fixture, std::min<std::int64_t>(edge(), 50),
                      [&](Trial& trial, const Dense& x) {
                        for (std::int64_t i = 0; i < trial.call.k; ++i)
                          trial.a.set(i, i, trial.a.at(i, i) / 2.0);
                        trial.aim_at(x);
                        expect_backward_stable(fixture, trial);
                      });
    expect_all_offloaded(fixture);
  }
}

TEST_CASE("so has a solve with huge, tiny and subnormal pivots") {
  for (const char* tile : {"", "4"}) {
    const Fixture fixture({{"tile", tile}, {"split", "even"}});
    on_random_systems(fixture, 15, [&](Trial& trial, const Dense& x) {
      solve_with_scaled_equations(fixture, trial, x);
    });
    expect_all_offloaded(fixture);
  }
}

TEST_CASE("so has a solve whose solution is huge or tiny") {
  const Fixture fixture({{"tile", "4"}});
  on_random_systems(fixture, 9, [&](Trial& trial, const Dense& x) {
    const Call& call = trial.call;
    trial.aim_at(x);
    const int far = format_of(call.type).max_exponent - 32;
    const bool by_columns = (call.side == TESSERA_LEFT) == (call.trans_a == TESSERA_NO_TRANSPOSE);
    for (std::int64_t j = 0; j < call.k; ++j) {
      for (std::int64_t i = 0; i < call.k; ++i) {
        trial.a.set(i, j, scaled(trial.a.at(i, j), (by_columns ? j : i) % 2 == 0 ? far : -far));
      }
    }
    expect_backward_stable(fixture, trial);
  });
  expect_all_offloaded(fixture);
}

TEST_CASE("a zero pivot spoils only the unknowns from it on, and is no error") {
  const Fixture fixture({{"tile", "4"}});
  for (const tessera_type type : fixture.blas_types()) {
    Trial trial({.routine = TESSERA_TRSM, .type = type, .m = 10, .n = 3}, true);
    trial.a.set(5, 5, 0);
    expect_right(fixture, trial);
    CHECK(is_finite(trial.c.at(4, 1)));
    CHECK(!is_finite(trial.c.at(5, 1)));
  }
  expect_all_offloaded(fixture);
}

TEST_CASE("an Inf anywhere in B stays Inf, and out of the unknowns before it") {
  const Fixture fixture;
  for (const Call& call : with_every_flag({.routine = TESSERA_TRSM, .m = 13, .n = 13})) {
    if (call.trans_a != TESSERA_NO_TRANSPOSE || call.diagonal == TESSERA_UNIT) continue;
    for (std::int64_t i = 0; i < 13; ++i) {
      Trial trial(call, true);
      trial.c.set(i, 12 - i, INFINITY);
      expect_right(fixture, trial);
    }
  }
  expect_all_offloaded(fixture);
}

TEST_SUITE_END();

}  // namespace conformance
