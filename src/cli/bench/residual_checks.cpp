// The checks of factors, solutions and chains, by their residuals on a random vector.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "bench/check.hpp"
#include "bench/factor.hpp"

namespace tessera::cli {
namespace {

enum class Part : std::uint8_t { whole, lower, unit_lower, upper };

template <class T>
struct Image {
  std::vector<Wide<T>> values;  // op(M) x
  std::vector<double> squares;  // of the 2-norms of the rows of op(M)

  [[nodiscard]] double square() const {
    return std::accumulate(squares.begin(), squares.end(), 0.0);
  }
};

// One pass in the order of storage, since this follows every timed run.
template <class T>
Image<T> image_of(const std::vector<Wide<T>>& x, const Result& matrix, Extent extent,
                  Part part = Part::whole, bool adjoint = false) {
  const auto length = static_cast<std::size_t>(adjoint ? extent.columns : extent.rows);
  Image<T> image{std::vector<Wide<T>>(length), std::vector<double>(length)};
  for (std::int64_t j = 0; j < extent.columns; ++j) {
    const T* const column = static_cast<const T*>(matrix.data) + j * matrix.leading_dimension;
    const std::int64_t first = part == Part::lower ? j : part == Part::unit_lower ? j + 1 : 0;
    const std::int64_t end = part == Part::upper ? std::min(j + 1, extent.rows) : extent.rows;
    if (part == Part::unit_lower) {
      image.values[j] += x[j];
      image.squares[j] += 1;
    }
    for (std::int64_t i = first; i < end; ++i) {
      const Wide<T> entry = column[i];
      image.values[adjoint ? j : i] += adjoint ? conjugate(entry) * x[i] : entry * x[j];
      image.squares[adjoint ? j : i] += static_cast<double>(std::norm(column[i]));
    }
  }
  return image;
}

// Written so that a NaN fails, and an infinite bound too.
bool within(double error, double bound) { return error <= bound && std::isfinite(bound); }

// P A x against L (U x), where Cholesky's U is L' and its P is the identity.
template <class T>
Finding inspect_factors(const Call& call, Image<T> expected, const Result& result) {
  const auto [m, n, k] = call.shape;
  const bool lu = call.routine == TESSERA_GETRF;
  for (std::int64_t i = 0; lu && i < k; ++i) {
    const std::int64_t pivot = result.pivots[i];
    if (pivot <= i || pivot > m) {
      return {fmt::format("pivot {} is {} but must be from {} to {}", i + 1, pivot, i + 1, m)};
    }
    std::swap(expected.values[i], expected.values[pivot - 1]);
  }
  const bool lower = call.uplo == TESSERA_LOWER;
  const Image<T> right = image_of<T>(random_signs<Wide<T>>(n), result, {k, n},
                                     lower ? Part::lower : Part::upper, lower);
  const Image<T> left =
      lu ? image_of<T>(right.values, result, {m, k}, Part::unit_lower)
         : image_of<T>(right.values, result, {m, k}, lower ? Part::lower : Part::upper, !lower);
  const double unit = tolerance_unit(call) * std::sqrt(right.square());
  double error_square = 0;
  for (std::int64_t i = 0; i < m; ++i) {
    const auto error = static_cast<double>(std::abs(left.values[i] - expected.values[i]));
    const double tolerance = unit * std::sqrt(left.squares[i]);
    if (!within(error, tolerance)) {
      return {
          fmt::format("row {} of the factors' product is off by {:.3g} where rounding "
                      "explains {:.3g}",
                      i, error, tolerance)};
    }
    // Partial pivoting keeps |re| + |im| of the pivot the largest, so |l|^2 is at most 2.
    if (lu && left.squares[i] > 2.001 * static_cast<double>(std::min(i + 1, k))) {
      return {fmt::format("row {} of L is larger than partial pivoting allows", i)};
    }
    error_square += error * error;
  }
  return {"", std::sqrt(error_square / expected.square())};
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
Check solution_check(const Call& call, const T* a, const T* b) {
  const std::int64_t order = call.shape.m;
  const std::vector<Wide<T>> signs = random_signs<Wide<T>>(call.shape.n);
  std::vector<double> row_sums(static_cast<std::size_t>(order));
  for (std::int64_t j = 0; j < order; ++j) {
    for (std::int64_t i = 0; i < order; ++i) row_sums[i] += std::abs(a[i + j * order]);
  }
  // LAPACK's refinement stops at sqrt(n) epsilons, and the growth of random factors is like that.
  const double bound =
      tolerance_unit(call) * std::sqrt(static_cast<double>(order)) + 8 * call.coarse_epsilon();
  return [=, norm = largest(row_sums),
          side = image_of<T>(signs, {b, order, {}}, call.b()).values](const Result& result) {
    const std::vector<Wide<T>> x = image_of<T>(signs, result, call.b()).values;
    std::vector<Wide<T>> residual = image_of<T>(x, {a, order, {}}, call.a()).values;
    for (std::size_t i = 0; i < residual.size(); ++i) residual[i] -= side[i];
    const double error = largest(residual) / (norm * largest(x) + largest(side));
    if (within(error, bound)) return Finding{"", error};
    return Finding{
        fmt::format("the backward error is {:.3g} where rounding explains {:.3g}", error, bound)};
  };
}

template <class T>
Check chain_check_in(const Call& call, const T* a, const T* b) {
  const auto [m, n, k] = call.shape;
  const std::vector<Wide<T>> signs = random_signs<Wide<T>>(k);
  std::vector<Wide<T>> expected = signs;
  for (int step = 0; step < chain_products; ++step) {
    expected = image_of<T>(expected, {b, k, {}}, {k, n}, Part::whole, step % 2 == 0).values;
    for (Wide<T>& value : expected) value *= chain_alpha(call.shape);
  }
  expected = image_of<T>(expected, {a, m, {}}, {m, k}).values;
  const double bound =
      chain_products * tolerance_unit(call) * std::sqrt(static_cast<double>(std::max(n, k)));
  return [=](const Result& result) {
    const Image<T> found = image_of<T>(signs, result, call.a());
    double square = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      square += static_cast<double>(std::norm(found.values[i] - expected[i]));
    }
    const double error = std::sqrt(square / found.square());
    if (within(error, bound) && std::isfinite(found.square())) return Finding{"", error};
    return Finding{
        fmt::format("the chain's result is off by {:.3g} of its norm where rounding "
                    "explains {:.3g}",
                    error, bound)};
  };
}

}  // namespace

Check factorisation_check(const Call& call, const void* a, const void* b) {
  return with_element(call.type, [&]<class T>(T) -> Check {
    if (call.solves()) {
      return solution_check(call, static_cast<const T*>(a), static_cast<const T*>(b));
    }
    return [call, expected = image_of<T>(random_signs<Wide<T>>(call.shape.n), {a, call.shape.m, {}},
                                         call.a())](const Result& result) {
      return inspect_factors<T>(call, expected, result);
    };
  });
}

// A power of two near the inverse of B's 2-norm, which keeps the chain's values in range.
double chain_alpha(Shape shape) {
  const double norm =
      (std::sqrt(static_cast<double>(shape.n)) + std::sqrt(static_cast<double>(shape.k))) / 2;
  return std::ldexp(1.0, -std::ilogb(norm));
}

Check chain_check(const Call& call, const void* a, const void* b) {
  if (call.type == Type::f32) {
    return chain_check_in(call, static_cast<const float*>(a), static_cast<const float*>(b));
  }
  return chain_check_in(call, static_cast<const double*>(a), static_cast<const double*>(b));
}

}  // namespace tessera::cli
