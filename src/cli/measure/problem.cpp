#include "measure/problem.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <type_traits>

namespace tessera::cli {
namespace {

// Sums in the check are wider than the product's, so that their own rounding does not count.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;

// An entry may be off by this many epsilons of |a_i| |b_j|, the 2-norms of its row and column.
// The worst case grows with k and would let a lost tile through. On data with mean zero, rounding
// stays near 0.15 of such an epsilon for any k and any order of summation.
constexpr double allowance = 16;

constexpr int sample_count = 64;

std::size_t count(std::int64_t rows, std::int64_t columns = 1) {
  return static_cast<std::size_t>(rows) * static_cast<std::size_t>(columns);
}

// Uniform in [-1, 1) with every bit of the significand in use, so that a lower precision shows.
template <class T>
void fill(std::vector<std::byte>& matrix, std::mt19937_64& random) {
  auto* elements = reinterpret_cast<T*>(matrix.data());
  for (std::size_t i = 0; i < matrix.size() / sizeof(T); ++i) {
    elements[i] =
        static_cast<T>(static_cast<double>(static_cast<std::int64_t>(random())) * 0x1p-63);
  }
}

// M x for a column-major M.
template <class T, class X>
std::vector<Wide<T>> times(const T* matrix, std::int64_t rows, std::int64_t leading_dimension,
                           const std::vector<X>& x) {
  std::vector<Wide<T>> y(count(rows));
  for (std::size_t j = 0; j < x.size(); ++j) {
    const T* column = matrix + j * count(leading_dimension);
    const Wide<T> factor = x[j];
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += column[i] * factor;
  }
  return y;
}

double square(double value) { return value * value; }

}  // namespace

double Shape::flops() const {
  return 2 * static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
}

double Shape::bytes(Type type) const {
  const auto real = [](auto value) { return static_cast<double>(value); };
  return (real(m) * real(k) + real(k) * real(n) + real(m) * real(n)) * real(size_of(type));
}

std::string Shape::name() const {
  return m == n && n == k ? std::to_string(m) : fmt::format("{}x{}x{}", m, n, k);
}

Problem::Problem(Type type, Shape shape)
    : type_(type),
      shape_(shape),
      a_(count(shape.m, shape.k) * size_of(type)),
      b_(count(shape.k, shape.n) * size_of(type)),
      c_(count(shape.m, shape.n) * size_of(type)) {
  with_element(type, [this]<class T>(T) { generate<T>(); });
}

template <class T>
void Problem::generate() {
  const std::size_t m = count(shape_.m);
  const std::size_t n = count(shape_.n);
  const std::size_t k = count(shape_.k);
  std::mt19937_64 random(m + n + k);
  fill<T>(a_, random);
  fill<T>(b_, random);
  signs_.resize(n);
  for (double& sign : signs_) sign = random() % 2 == 0 ? 1 : -1;

  std::vector<double> row_squares(m);
  std::vector<double> column_squares(n);
  double b_square = 0;
  for (std::size_t p = 0; p < k; ++p) {
    for (std::size_t i = 0; i < m; ++i) row_squares[i] += square(a<T>()[i + p * m]);
  }
  for (std::size_t j = 0; j < n; ++j) {
    for (std::size_t p = 0; p < k; ++p) column_squares[j] += square(b<T>()[p + j * k]);
    b_square += column_squares[j];
  }

  // The random signs make a row's errors add in squares, which gives |a_i| |B|_F for its sum.
  const double unit = allowance * std::numeric_limits<T>::epsilon();
  const auto sums = times(a<T>(), shape_.m, shape_.m, times(b<T>(), shape_.k, shape_.k, signs_));
  sums_.reserve(m);
  for (std::size_t i = 0; i < m; ++i) {
    sums_.push_back({sums[i], unit * std::sqrt(row_squares[i] * b_square)});
  }

  const auto sample = [&](std::size_t i, std::size_t j) {
    Wide<T> entry = 0;
    for (std::size_t p = 0; p < k; ++p) entry += Wide<T>{a<T>()[i + p * m]} * b<T>()[p + j * k];
    samples_.push_back({static_cast<std::int64_t>(i),
                        static_cast<std::int64_t>(j),
                        {entry, unit * std::sqrt(row_squares[i] * column_squares[j])}});
  };
  sample(0, 0);
  sample(m - 1, 0);
  sample(0, n - 1);
  sample(m - 1, n - 1);
  while (samples_.size() < sample_count) {
    const std::size_t row = random() % m;
    sample(row, random() % n);
  }
}

void Problem::poison(void* result, std::int64_t leading_dimension) const {
  for (std::int64_t j = 0; j < shape_.n; ++j) {
    // All ones is a NaN in every floating-point type.
    std::memset(static_cast<std::byte*>(result) + count(leading_dimension, j) * size_of(type_),
                0xFF, count(shape_.m) * size_of(type_));
  }
}

template <class T>
std::string Problem::check(const T* result, std::int64_t leading_dimension) const {
  // Written so that a NaN fails.
  const auto matches = [](long double value, const Expected& expected) {
    return std::abs(value - expected.value) <= expected.tolerance;
  };
  for (const auto& [row, column, expected] : samples_) {
    const T entry = result[row + column * leading_dimension];
    if (!matches(entry, expected)) {
      return fmt::format("C({}, {}) is {} but should be {}", row, column, entry,
                         static_cast<T>(expected.value));
    }
  }
  const auto sums = times(result, shape_.m, leading_dimension, signs_);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (!matches(sums[i], sums_[i])) {
      return fmt::format("row {} of C is off by {:.3g} where rounding explains {:.3g}", i,
                         static_cast<double>(std::abs(sums[i] - sums_[i].value)),
                         sums_[i].tolerance);
    }
  }
  return {};
}

std::string Problem::fault_in(const void* result, std::int64_t leading_dimension) const {
  return with_element(
      type_, [&]<class T>(T) { return check(static_cast<const T*>(result), leading_dimension); });
}

}  // namespace tessera::cli
