// The O(n^2) check of a level-3 routine: some entries, and the result times a random vector.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "bench/check.hpp"
#include "bench/matrix_view.hpp"

namespace tessera::cli {
namespace {

constexpr std::size_t sample_count = 64;

template <class T>
MatrixView<T> operand(const T* data, Extent extent, tessera_transpose trans) {
  const MatrixView<T> stored(data, extent);
  return transposes(trans) ? stored.transpose(trans == TESSERA_CONJUGATE_TRANSPOSE) : stored;
}

template <class T>
using Term = std::pair<MatrixView<T>, MatrixView<T>>;

// Every routine's result is a sum of products.
template <class T>
std::vector<Term<T>> terms_of(const BenchCall& call, const T* a_data, const T* b_data) {
  const bool hermitian = call.row().hermitian;
  const Kind kind = call.kind();
  MatrixView<T> a = operand(a_data, call.a(), call.trans_a);
  const MatrixView<T> b =
      operand(b_data, call.b(), kind == Kind::rank_2k ? call.trans_a : call.trans_b);
  if (kind == Kind::general) return {{a, b}};
  if (kind == Kind::rank_k) return {{a, a.transpose(hermitian)}};
  if (kind == Kind::rank_2k) return {{a, b.transpose(hermitian)}, {b, a.transpose(hermitian)}};
  a = a.triangle(call.uplo == TESSERA_LOWER, call.diagonal == TESSERA_UNIT);
  if (kind == Kind::symmetric)
    a.structure = hermitian ? Structure::hermitian : Structure::symmetric;
  a.inverted = call.routine == Routine::trsm;
  return {call.side == TESSERA_LEFT ? Term<T>{a, b} : Term<T>{b, a}};
}

// One triangle of P Q, times x. Row i meets only the x_j up to the diagonal, so Q x grows by one
// column from row to row.
template <class T>
std::vector<Wide<T>> triangle_times(const Term<T>& term, bool lower,
                                    const std::vector<WideReal<T>>& x) {
  const auto& [left, right] = term;
  std::vector<Wide<T>> y(left.rows);
  std::vector<Wide<T>> partial(right.rows);
  for (Index step = 0; step < left.rows; ++step) {
    const Index i = lower ? step : left.rows - 1 - step;
    for (Index p = 0; p < right.rows; ++p) {
      partial[p] += right(p, i) * x[i];
      y[i] += left(i, p) * partial[p];
    }
  }
  return y;
}

template <class T>
std::string spelled(std::complex<long double> value) {
  const auto real = static_cast<RealOf<T>>(value.real());
  if (!is_complex_v<T>) return fmt::format("{}", real);
  return fmt::format("{}{:+}j", real, static_cast<RealOf<T>>(value.imag()));
}

struct Expected {
  std::complex<long double> value;
  double tolerance = 0;

  [[nodiscard]] double error_of(std::complex<long double> found) const {
    return static_cast<double>(std::abs(found - value));
  }
};

struct Sample {
  Index item = 0;
  Index row = 0;
  Index column = 0;
  Expected expected;
};

template <class T>
class ProductCheck {
 public:
  ProductCheck(const BenchCall& call, const T* a, const T* b);

  CheckResult operator()(const Result& given) const;

 private:
  void expect(Index item, const T* a, const T* b);

  BenchCall call_;
  std::vector<WideReal<T>> signs_;  // the random vector x
  std::vector<Expected> sums_;      // C x for each item, over the entries that the routine writes
  std::vector<Sample> samples_;     // some entries of C
};

template <class T>
ProductCheck<T>::ProductCheck(const BenchCall& call, const T* a, const T* b)
    : call_(call), signs_(random_signs<WideReal<T>>(call.shape.n)) {
  const Index m = call_.shape.m;
  const Index n = call_.shape.n;
  std::mt19937_64 random(m + n);
  const auto below = [&](Index end) { return static_cast<Index>(random() % end); };

  // One entry of a solution costs as much as all its sums.
  const Index last = call_.count - 1;
  if (call_.routine != Routine::trsm) {
    samples_ = {{0, 0, 0, {}}, {0, m - 1, 0, {}}, {last, 0, n - 1, {}}, {last, m - 1, n - 1, {}}};
    while (samples_.size() < sample_count)
      samples_.push_back({below(last + 1), below(m), below(n), {}});
  }
  for (auto& [item, row, column, expected] : samples_) {
    if (call_.writes_triangle() && (row > column) != (call_.uplo == TESSERA_LOWER))
      std::swap(row, column);
  }
  sums_.resize(m * call_.count);
  for (Index item = 0; item <= last; ++item) {
    expect(item, a + item * call_.a().size(), b + item * call_.b().size());
  }
}

template <class T>
void ProductCheck<T>::expect(Index item, const T* a, const T* b) {
  const double unit = tolerance_unit(call_);
  // The spacing of f16's subnormal numbers, to which tiny entries are rounded.
  const double least = call_.type == Type::f16 ? 0x1p-24 : 0;
  // The diagonal of a rank-k update sums squares, whose mean is not zero, so its error grows with
  // k.
  const double diagonal_unit =
      call_.kind() == Kind::rank_k ? unit * std::sqrt(static_cast<double>(call_.shape.k)) : 0;
  for (const Term<T>& term : terms_of(call_, a, b)) {
    const auto& [left, right] = term;
    // The conditioned triangle's norms stand for those of its inverse, which are no larger.
    const std::vector<double> row_squares = left.row_squares();
    const std::vector<double> column_squares = right.transpose(false).row_squares();
    const double square = std::accumulate(column_squares.begin(), column_squares.end(), 0.0);
    const std::vector<Wide<T>> sums =
        call_.writes_triangle() ? triangle_times(term, call_.uplo == TESSERA_LOWER, signs_)
                                : left.times(right.times(signs_));
    // The random signs make a row's errors add in squares, which gives |a_i| |B|_F for its sum.
    for (Index i = 0; i < left.rows; ++i) {
      Expected& sum = sums_[item * left.rows + i];
      sum.value += sums[i];
      sum.tolerance += unit * std::sqrt(row_squares[i] * square) + diagonal_unit * row_squares[i] +
                       least * std::sqrt(static_cast<double>(signs_.size()));
    }
    for (auto& [of, i, j, expected] : samples_) {
      if (of != item) continue;
      for (Index p = 0; p < right.rows; ++p) expected.value += left(i, p) * right(p, j);
      expected.tolerance +=
          (unit + (i == j ? diagonal_unit : 0)) * std::sqrt(row_squares[i] * column_squares[j]) +
          least;
    }
  }
}

template <class T>
CheckResult ProductCheck<T>::operator()(const Result& given) const {
  const T* const result = static_cast<const T*>(given.data);
  const Index leading_dimension = given.leading_dimension;
  const Index m = call_.shape.m;
  const Index n = call_.shape.n;
  const auto name = [this](Index item) {
    return call_.count > 1 ? fmt::format("C[{}]", item) : call_.in_place() ? "B" : "C";
  };
  for (const auto& [item, row, column, expected] : samples_) {
    const Wide<T> entry = result[row + (item * n + column) * leading_dimension];
    if (!within(expected.error_of(entry), expected.tolerance)) {
      return {fmt::format("{}({}, {}) is {} but should be {}", name(item), row, column,
                          spelled<T>(entry), spelled<T>(expected.value))};
    }
  }
  const auto touched = [](T entry) { return !std::isnan(std::real(entry)); };
  long double error_square = 0;
  long double square = 0;
  for (Index item = 0; item < call_.count; ++item) {
    MatrixView<T> written(result + item * n * leading_dimension, {m, n}, leading_dimension);
    if (call_.writes_triangle()) written = written.triangle(call_.uplo == TESSERA_LOWER);
    for (Index j = 0; j < n; ++j) {
      const T* const column = written.data + j * leading_dimension;
      const auto [first, end] = written.stored_rows(j);
      if (std::any_of(column, column + first, touched) ||
          std::any_of(column + end, column + m, touched)) {
        return {fmt::format("column {} of C was written outside its triangle", j)};
      }
    }
    const std::vector<Wide<T>> sums = written.times(signs_);
    for (Index i = 0; i < m; ++i) {
      const Expected& expected = sums_[item * m + i];
      const double error = expected.error_of(sums[i]);
      if (!within(error, expected.tolerance))
        return wrong_row(i, name(item), error, expected.tolerance);
      error_square += error * error;
      square += std::norm(expected.value);
    }
  }
  return {"", square > 0 ? static_cast<double>(std::sqrt(error_square / square)) : 0};
}

}  // namespace

Check product_check(const BenchCall& call, const void* a, const void* b) {
  return with_element(call.type, [&]<class T>(T) -> Check {
    return ProductCheck<T>(call, static_cast<const T*>(a), static_cast<const T*>(b));
  });
}

}  // namespace tessera::cli
