// The checks of factors, solutions and chains, by their residuals on a random vector.
#include <fmt/core.h>

#include <algorithm>

#include "bench/check.hpp"
#include "bench/matrix_view.hpp"

namespace tessera::cli {
namespace {

template <class T>
MatrixView<T> view_of(const Result& result, Extent extent) {
  return {result.data, extent, result.leading_dimension};
}

// P A x against L (U x), where Cholesky's U is L' and its P is the identity.
template <class T>
CheckResult inspect_factors(const BenchCall& call, std::vector<Wide<T>> expected,
                            double square_of_a, const Result& result) {
  const auto [m, n, k] = call.shape;
  const bool lu = call.routine == Routine::getrf;
  for (std::int64_t i = 0; lu && i < k; ++i) {
    const std::int64_t pivot = result.pivots[i];
    if (pivot <= i || pivot > m) {
      return {fmt::format("pivot {} is {} but must be from {} to {}", i + 1, pivot, i + 1, m)};
    }
    std::swap(expected[i], expected[pivot - 1]);
  }
  MatrixView<T> left = view_of<T>(result, {m, k}).triangle(true, lu);
  MatrixView<T> right = view_of<T>(result, {k, n}).triangle(false);
  if (call.uplo == TESSERA_LOWER) right = left.transpose(true);
  if (call.uplo == TESSERA_UPPER) left = right.transpose(true);
  const std::vector<Wide<T>> found = left.times(right.times(random_signs<WideReal<T>>(n)));
  const std::vector<double> squares = left.row_squares();
  const double unit = tolerance_unit(call) * std::sqrt(right.square());
  double error_square = 0;
  for (std::int64_t i = 0; i < m; ++i) {
    const auto error = static_cast<double>(std::abs(found[i] - expected[i]));
    const double tolerance = unit * std::sqrt(squares[i]);
    if (!within(error, tolerance)) return wrong_row(i, "the factors' product", error, tolerance);
    // Partial pivoting keeps |re| + |im| of the pivot the largest, so |l|^2 is at most 2.
    if (lu && squares[i] > 2.001 * static_cast<double>(std::min(i + 1, k))) {
      return {fmt::format("row {} of L is larger than partial pivoting allows", i)};
    }
    error_square += error * error;
  }
  return {"", std::sqrt(error_square / square_of_a)};
}

// The largest magnitude, or NaN if there is one.
template <class Value>
double largest(const std::vector<Value>& values) {
  double most = 0;
  for (const Value& value : values) {
    const auto size = static_cast<double>(std::abs(value));
    if (size > most || std::isnan(size)) most = size;
  }
  return most;
}

// |b - A x| / (|A| |x| + |b|) in the infinity norm. Several columns are summed with random signs.
template <class T>
Check solution_check(const BenchCall& call, const T* a, const T* b) {
  const std::int64_t order = call.shape.m;
  const auto signs = random_signs<WideReal<T>>(call.shape.n);
  std::vector<double> row_sums(static_cast<std::size_t>(order));
  for (std::int64_t j = 0; j < order; ++j) {
    for (std::int64_t i = 0; i < order; ++i) row_sums[i] += std::abs(a[i + j * order]);
  }
  // LAPACK's refinement stops at sqrt(n) epsilons, and the growth of random factors is like that.
  const double bound =
      tolerance_unit(call) * std::sqrt(static_cast<double>(order)) + 8 * call.coarse_epsilon();
  return [=, norm = largest(row_sums),
          side = MatrixView<T>(b, call.b()).times(signs)](const Result& result) {
    const std::vector<Wide<T>> x = view_of<T>(result, call.b()).times(signs);
    std::vector<Wide<T>> residual = MatrixView<T>(a, call.a()).times(x);
    for (std::size_t i = 0; i < residual.size(); ++i) residual[i] -= side[i];
    const double error = largest(residual) / (norm * largest(x) + largest(side));
    if (within(error, bound)) return CheckResult{"", error};
    return CheckResult{
        fmt::format("the backward error is {:.3g} where rounding explains {:.3g}", error, bound)};
  };
}

template <class T>
Check chain_check_in(const BenchCall& call, const T* a, const T* b) {
  const auto [m, n, k] = call.shape;
  const auto signs = random_signs<WideReal<T>>(k);
  std::vector<Wide<T>> expected = signs;
  const MatrixView<T> factor(b, {k, n});
  for (int step = 0; step < chain_products; ++step) {
    expected = (step % 2 == 0 ? factor.transpose(false) : factor).times(expected);
    for (Wide<T>& value : expected) value *= chain_alpha(call.shape);
  }
  expected = MatrixView<T>(a, {m, k}).times(expected);
  const double bound =
      chain_products * tolerance_unit(call) * std::sqrt(static_cast<double>(std::max(n, k)));
  return [=](const Result& result) {
    const std::vector<Wide<T>> found = view_of<T>(result, call.a()).times(signs);
    const double size = view_of<T>(result, call.a()).square();
    double square = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      square += static_cast<double>(std::norm(found[i] - expected[i]));
    }
    const double error = std::sqrt(square / size);
    if (within(error, bound) && std::isfinite(size)) return CheckResult{"", error};
    return CheckResult{
        fmt::format("the chain's result is off by {:.3g} of its norm where rounding "
                    "explains {:.3g}",
                    error, bound)};
  };
}

}  // namespace

Check factorisation_check(const BenchCall& call, const void* a, const void* b) {
  return with_element(call.type, [&]<class T>(T) -> Check {
    if (call.solves()) {
      return solution_check(call, static_cast<const T*>(a), static_cast<const T*>(b));
    }
    const MatrixView<T> matrix(a, call.a());
    return [call, expected = matrix.times(random_signs<WideReal<T>>(call.shape.n)),
            square = matrix.square()](const Result& result) {
      return inspect_factors<T>(call, expected, square, result);
    };
  });
}

// A power of two near the inverse of B's 2-norm, which keeps the chain's values in range.
double chain_alpha(Shape shape) {
  const double norm =
      (std::sqrt(static_cast<double>(shape.n)) + std::sqrt(static_cast<double>(shape.k))) / 2;
  return std::ldexp(1.0, -std::ilogb(norm));
}

Check chain_check(const BenchCall& call, const void* a, const void* b) {
  return with_real(call.type, [&]<class T>(T) {
    return chain_check_in(call, static_cast<const T*>(a), static_cast<const T*>(b));
  });
}

}  // namespace tessera::cli
