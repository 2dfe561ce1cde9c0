// The O(n^2) check of a level-3 routine: some entries, and the result times a random vector.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "bench/check.hpp"
#include "bench/factor.hpp"

namespace tessera::cli {
namespace {

constexpr std::size_t sample_count = 64;

template <class T>
Factor<T> factor(const T* data, Extent extent, tessera_transpose trans) {
  const Factor<T> stored{data, element_count(extent.rows), element_count(extent.columns)};
  return transposes(trans) ? stored.transpose(trans == TESSERA_CONJUGATE_TRANSPOSE) : stored;
}

template <class T>
using Term = std::pair<Factor<T>, Factor<T>>;

// Every routine's result is a sum of products.
template <class T>
std::vector<Term<T>> terms_of(const Call& call, const T* a_data, const T* b_data) {
  const bool hermitian = call.info().hermitian;
  const Form form = call.info().form;
  Factor<T> a = factor(a_data, call.a(), call.trans_a);
  const Factor<T> b = factor(b_data, call.b(), form == Form::rank_2k ? call.trans_a : call.trans_b);
  if (form == Form::general) return {{a, b}};
  if (form == Form::rank_k) return {{a, a.transpose(hermitian)}};
  if (form == Form::rank_2k) return {{a, b.transpose(hermitian)}, {b, a.transpose(hermitian)}};
  a.structure = form == Form::triangular ? Structure::triangular
                : hermitian              ? Structure::hermitian
                                         : Structure::symmetric;
  a.lower = call.uplo == TESSERA_LOWER;
  a.unit = call.diagonal == TESSERA_UNIT;
  a.inverted = call.routine == TESSERA_TRSM;
  return {call.side == TESSERA_LEFT ? Term<T>{a, b} : Term<T>{b, a}};
}

// One triangle of P Q, times x. Row i meets only the x_j up to the diagonal, so Q x grows by one
// column from row to row.
template <class T>
std::vector<Wide<T>> triangle_times(const Term<T>& term, bool lower,
                                    const std::vector<Wide<T>>& x) {
  const auto& [left, right] = term;
  std::vector<Wide<T>> y(left.rows);
  std::vector<Wide<T>> partial(right.rows);
  for (std::size_t step = 0; step < y.size(); ++step) {
    const std::size_t i = lower ? step : y.size() - 1 - step;
    for (std::size_t p = 0; p < partial.size(); ++p) {
      partial[p] += right(p, i) * x[i];
      y[i] += left(i, p) * partial[p];
    }
  }
  return y;
}

// The first row that the routine writes in a column, and the one after the last.
std::pair<std::size_t, std::size_t> written_rows(const Call& call, std::size_t column) {
  if (!call.writes_triangle()) return {0, element_count(call.shape.m)};
  if (call.uplo == TESSERA_LOWER) return {column, element_count(call.shape.m)};
  return {0, column + 1};
}

template <class T>
std::string spelled(std::complex<long double> value) {
  const auto real = static_cast<RealOf<T>>(value.real());
  if (is_real<T>) return fmt::format("{}", real);
  return fmt::format("{}{:+}j", real, static_cast<RealOf<T>>(value.imag()));
}

struct Expected {
  std::complex<long double> value;
  double tolerance = 0;
};

struct Sample {
  std::size_t item = 0;
  std::size_t row = 0;
  std::size_t column = 0;
  Expected expected;
};

template <class T>
class ProductCheck {
 public:
  ProductCheck(const Call& call, const T* a, const T* b);

  Finding operator()(const Result& given) const;

 private:
  void expect(std::size_t item, const T* a, const T* b);

  Call call_;
  std::vector<double> signs_;    // the random vector x
  std::vector<Expected> sums_;   // C x for each item, over the entries that the routine writes
  std::vector<Sample> samples_;  // some entries of C
};

template <class T>
ProductCheck<T>::ProductCheck(const Call& call, const T* a, const T* b)
    : call_(call), signs_(random_signs<double>(call.shape.n)) {
  const std::size_t m = element_count(call_.shape.m);
  const std::size_t n = element_count(call_.shape.n);
  std::mt19937_64 random(m + n);

  // One entry of a solution costs as much as all its sums.
  const std::size_t last = element_count(call_.count) - 1;
  if (call_.routine != TESSERA_TRSM) {
    samples_ = {{0, 0, 0, {}}, {0, m - 1, 0, {}}, {last, 0, n - 1, {}}, {last, m - 1, n - 1, {}}};
    while (samples_.size() < sample_count) {
      samples_.push_back({random() % (last + 1), random() % m, random() % n, {}});
    }
  }
  for (Sample& sample : samples_) {
    const auto [first, end] = written_rows(call_, sample.column);
    if (sample.row < first || sample.row >= end) std::swap(sample.row, sample.column);
  }
  sums_.resize(element_count(call_.shape.m, call_.count));
  for (std::size_t item = 0; item <= last; ++item) {
    expect(item, a + item * element_count(call_.a().size()),
           b + item * element_count(call_.b().size()));
  }
}

template <class T>
void ProductCheck<T>::expect(std::size_t item, const T* a, const T* b) {
  const double unit = tolerance_unit(call_);
  // The spacing of f16's subnormal numbers, to which tiny entries are rounded.
  const double least = call_.type == Type::f16 ? 0x1p-24 : 0;
  // The diagonal of a rank-k update sums squares, whose mean is not zero, so its error grows with
  // k.
  const double diagonal_unit =
      call_.info().form == Form::rank_k ? unit * std::sqrt(static_cast<double>(call_.shape.k)) : 0;
  const std::vector<Wide<T>> x(signs_.begin(), signs_.end());
  for (const Term<T>& term : terms_of(call_, a, b)) {
    const auto& [left, right] = term;
    // The conditioned triangle's norms stand for those of its inverse, which are no larger.
    const std::vector<double> row_squares = left.row_squares();
    const std::vector<double> column_squares = right.transpose(false).row_squares();
    const double square = std::accumulate(column_squares.begin(), column_squares.end(), 0.0);
    const std::vector<Wide<T>> sums = call_.writes_triangle()
                                          ? triangle_times(term, call_.uplo == TESSERA_LOWER, x)
                                          : left.times(right.times(x));
    // The random signs make a row's errors add in squares, which gives |a_i| |B|_F for its sum.
    for (std::size_t i = 0; i < sums.size(); ++i) {
      Expected& sum = sums_[item * sums.size() + i];
      sum.value += sums[i];
      sum.tolerance += unit * std::sqrt(row_squares[i] * square) + diagonal_unit * row_squares[i] +
                       least * std::sqrt(static_cast<double>(x.size()));
    }
    for (auto& [of, i, j, expected] : samples_) {
      if (of != item) continue;
      for (std::size_t p = 0; p < right.rows; ++p) expected.value += left(i, p) * right(p, j);
      expected.tolerance +=
          (unit + (i == j ? diagonal_unit : 0)) * std::sqrt(row_squares[i] * column_squares[j]) +
          least;
    }
  }
}

template <class T>
Finding ProductCheck<T>::operator()(const Result& given) const {
  const T* const result = static_cast<const T*>(given.data);
  const std::size_t leading_dimension = element_count(given.leading_dimension);
  const std::size_t m = element_count(call_.shape.m);
  const std::size_t n = element_count(call_.shape.n);
  const auto name = [this](std::size_t item) {
    return call_.count > 1 ? fmt::format("C[{}]", item) : call_.in_place() ? "B" : "C";
  };
  // Written so that a NaN fails.
  const auto matches = [](std::complex<long double> value, const Expected& expected) {
    return std::norm(value - expected.value) <= expected.tolerance * expected.tolerance;
  };
  for (const auto& [item, row, column, expected] : samples_) {
    const Wide<T> entry = result[row + (item * n + column) * leading_dimension];
    if (!matches(entry, expected)) {
      return {fmt::format("{}({}, {}) is {} but should be {}", name(item), row, column,
                          spelled<T>(entry), spelled<T>(expected.value))};
    }
  }
  const auto touched = [](T entry) { return !std::isnan(std::real(entry)); };
  std::vector<Wide<T>> sums;
  long double error_square = 0;
  long double square = 0;
  for (std::size_t item = 0; item < element_count(call_.count); ++item) {
    sums.assign(m, 0);
    for (std::size_t j = 0; j < n; ++j) {
      const T* const column = result + (item * n + j) * leading_dimension;
      const auto [first, end] = written_rows(call_, j);
      const WideReal<T> sign = signs_[j];
      for (std::size_t i = first; i < end; ++i) sums[i] += static_cast<Wide<T>>(column[i]) * sign;
      if (std::any_of(column, column + first, touched) ||
          std::any_of(column + end, column + m, touched)) {
        return {fmt::format("column {} of C was written outside its triangle", j)};
      }
    }
    for (std::size_t i = 0; i < m; ++i) {
      const Expected& expected = sums_[item * m + i];
      const long double error = std::abs(std::complex<long double>(sums[i]) - expected.value);
      error_square += error * error;
      square += std::norm(expected.value);
      if (matches(sums[i], expected)) continue;
      return {fmt::format("row {} of {} is off by {:.3g} where rounding explains {:.3g}", i,
                          name(item), static_cast<double>(error), expected.tolerance)};
    }
  }
  return {"", square > 0 ? static_cast<double>(std::sqrt(error_square / square)) : 0};
}

}  // namespace

Check product_check(const Call& call, const void* a, const void* b) {
  return with_element(call.type, [&]<class T>(T) -> Check {
    return ProductCheck<T>(call, static_cast<const T*>(a), static_cast<const T*>(b));
  });
}

}  // namespace tessera::cli
