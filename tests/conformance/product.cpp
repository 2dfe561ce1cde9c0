#include "product.hpp"

#include "resident_matrix.hpp"

#include <doctest/doctest.h>

#include <cfloat>

namespace conformance {
namespace {

// An input's sentinel spoils any result that reads it. NaN would hide a stray update of C.
constexpr double input_sentinel = NAN;
constexpr double result_sentinel = -777;

tessera_layout flipped(tessera_layout layout, bool flip) {
  return (layout == TESSERA_ROW_MAJOR) != flip ? TESSERA_ROW_MAJOR : TESSERA_COLUMN_MAJOR;
}

tessera_transpose code(bool transposed) {
  return transposed ? TESSERA_TRANSPOSE : TESSERA_NO_TRANSPOSE;
}

std::vector<double> applied(const Operand& matrix, std::int64_t rows,
                            const std::vector<double>& x) {
  std::vector<double> y(rows);
  for (std::int64_t j = 0; j < std::ssize(x); ++j) {
    for (std::int64_t i = 0; i < rows; ++i) y[i] += matrix(i, j) * x[j];
  }
  return y;
}

}  // namespace

std::string Problem::text() const {
  return join(type == TESSERA_F32 ? "f32 " : "f64 ", m, "x", n, "x", k, " alpha=", alpha,
              " beta=", beta, layout == TESSERA_ROW_MAJOR ? " row-major" : " column-major",
              trans_a ? " A^T" : "", trans_b ? " B^T" : "", " padding=", padding,
              resident ? " resident" : " borrowed", flip_a ? " flip-A" : "",
              flip_b ? " flip-B" : "", " seed=", seed);
}

Product::Product(const Problem& problem)
    : problem(problem),
      a(problem.type, flipped(problem.layout, problem.flip_a), problem.trans_a, problem.m,
        problem.k, problem.padding, input_sentinel),
      b(problem.type, flipped(problem.layout, problem.flip_b), problem.trans_b, problem.k,
        problem.n, 2 * problem.padding, input_sentinel),
      c(problem.type, problem.layout, false, problem.m, problem.n, problem.padding,
        result_sentinel),
      a_before_(a),
      b_before_(b),
      c_before_(c) {
  std::mt19937_64 random(problem.seed);
  a.fill_integers(random);
  b.fill_integers(random);
  if (problem.beta == 0) {
    c.fill(NAN);
  } else {
    c.fill_integers(random);
  }
}

void Product::remember_inputs() {
  a_before_ = a;
  b_before_ = b;
  c_before_ = c;
}

void Product::call(const Fixture& fixture) {
  const Problem& p = problem;
  if (p.resident) {
    const Resident x = a.to_engine(fixture.handle());
    const Resident y = b.to_engine(fixture.handle());
    const Resident z = c.to_engine(fixture.handle());
    start(tessera_matrix_multiply, fixture, code(p.trans_a), code(p.trans_b), scalar(p.alpha),
          x.get(), y.get(), scalar(p.beta), z.get())
        .wait();
    a.take_from(x.get());
    b.take_from(y.get());
    c.take_from(z.get());
    return;
  }
  const auto borrow = [&]<class T>(auto gemm, T) {
    require_ok(gemm(fixture.handle(), p.layout, code(p.trans_a), code(p.trans_b), p.m, p.n, p.k,
                    static_cast<T>(p.alpha), static_cast<T*>(a.data()), a.leading_dimension(),
                    static_cast<T*>(b.data()), b.leading_dimension(), static_cast<T>(p.beta),
                    static_cast<T*>(c.data()), c.leading_dimension()));
  };
  if (p.type == TESSERA_F32) {
    borrow(tessera_sgemm, float{});
  } else {
    borrow(tessera_dgemm, double{});
  }
}

std::string Product::damage() const {
  if (!a.same_as(a_before_)) return "A was changed";
  if (!b.same_as(b_before_)) return "B was changed";
  return c.sentinels_intact() ? "" : "memory around C was written";
}

std::string Product::entry_error() const {
  const Problem& p = problem;
  for (std::int64_t j = 0; j < p.n; ++j) {
    std::vector<double> column(p.alpha == 0 ? 0 : p.k);
    for (std::int64_t l = 0; l < std::ssize(column); ++l) column[l] = b(l, j);
    const std::vector<double> sums = applied(a, p.m, column);
    for (std::int64_t i = 0; i < p.m; ++i) {
      const double expected = p.alpha * sums[i] + (p.beta == 0 ? 0 : p.beta * c_before_(i, j));
      if (!same(c(i, j), expected)) {
        return join("C(", i, ", ", j, ") is ", c(i, j), " and not ", expected);
      }
    }
  }
  return "";
}

// Freivalds: C x = alpha A (B x) + beta C0 x. With integers it is exact, and with no zero in x a
// single wrong entry always shows.
std::string Product::checksum_error() const {
  const Problem& p = problem;
  std::mt19937_64 random(p.seed);
  std::vector<double> x(p.n);
  for (double& entry : x) entry = static_cast<double>(1 + random() % 4096);
  const auto found = applied(c, p.m, x);
  const auto product = applied(a, p.m, applied(b, p.k, x));
  const auto old = p.beta == 0 ? std::vector<double>(p.m) : applied(c_before_, p.m, x);
  for (std::int64_t i = 0; i < p.m; ++i) {
    if (found[i] != p.alpha * product[i] + p.beta * old[i]) return join("row ", i, " is wrong");
  }
  return "";
}

std::string Product::exact_error() const {
  const bool large = problem.m * problem.n * problem.k > 1 << 21;
  const std::string wrong = large ? checksum_error() : entry_error();
  return wrong.empty() ? damage() : wrong;
}

// In any order of summation, |error| <= gamma(k + 2) (|alpha| |A| |B| + |beta| |C|), where
// gamma(n) = n u / (1 - n u) and u is the unit roundoff.
std::string Product::rounding_error() const {
  const Problem& p = problem;
  const long double nu = (p.k + 2) * (p.type == TESSERA_F32 ? FLT_EPSILON : DBL_EPSILON) / 2.0L;
  for (std::int64_t j = 0; j < p.n; ++j) {
    for (std::int64_t i = 0; i < p.m; ++i) {
      long double sum = p.beta == 0 ? 0 : static_cast<long double>(p.beta) * c_before_(i, j);
      long double magnitude = std::abs(sum);
      for (std::int64_t l = 0; l < p.k; ++l) {
        const long double term = static_cast<long double>(p.alpha) * a(i, l) * b(l, j);
        sum += term;
        magnitude += std::abs(term);
      }
      const long double bound = nu / (1 - nu) * magnitude;
      if (!(std::abs(c(i, j) - sum) <= bound)) {
        return join("C(", i, ", ", j, ") is ", c(i, j), ", not within ", bound, " of ", sum);
      }
    }
  }
  return damage();
}

void expect_exact(const Fixture& fixture, Product& product) {
  INFO(product.problem.text());
  product.run(fixture);
  CHECK(product.exact_error() == std::string());
}

void expect_exact(const Fixture& fixture, const Problem& problem) {
  Product product(problem);
  expect_exact(fixture, product);
}

}  // namespace conformance
