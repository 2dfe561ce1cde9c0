#include "engine/refinement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/elements.hpp"
#include "sys/host_memory.hpp"

namespace tessera {
namespace {

constexpr Index most_steps = 30;
constexpr double unit_roundoff = std::numeric_limits<double>::epsilon() / 2;

// A matrix of the call's own, stored as `like` is.
struct Scratch {
  Scratch(Type type, const Matrix& like)
      : memory(allocate_host(like.rows() * like.columns() * size_of(type))),
        view(Matrix::borrow(memory.get(), type, like.region.rows.count, like.region.columns.count,
                            like.region.rows.count)
                 .transpose(like.transposed)) {
    view.structure = like.structure;
    view.lower = like.lower;
  }

  HostMemory memory;
  Matrix view;
};

template <class T>
T& at(const Matrix& view, Index i, Index j) {
  return view.elements<T>()[i * view.row_stride() + j * view.column_stride()];
}

// Copies some stored columns of A, and adds their magnitudes to the sums of A's rows.
template <class From, class To>
void convert_columns(const Matrix& a, Range columns, const Matrix& copy, double* sum) {
  const Matrix stored = a.transpose(a.transposed);
  const bool hermitian = a.structure == Structure::hermitian;
  for (Index j = columns.first; j < columns.end(); ++j) {
    const Range rows = stored.stored_rows(j);
    const From* from = stored.elements<From>() + j * stored.leading_dimension;
    std::transform(from + rows.first, from + rows.end(),
                   copy.elements<To>() + rows.first + j * copy.leading_dimension,
                   [](From value) { return static_cast<To>(value); });
    // A stored column is part of each row, or is one row; of a Hermitian matrix, both.
    const Range others{rows.first + (hermitian && stored.lower ? 1 : 0),
                       rows.count - (hermitian ? 1 : 0)};
    if (hermitian) sum[j] += std::abs(std::real(from[j]));
    if (hermitian || !a.transposed) {
      for (Index i = others.first; i < others.end(); ++i) sum[i] += size_of_value(from[i]);
    }
    if (hermitian || a.transposed) {
      sum[j] += std::transform_reduce(from + others.first, from + others.end(), 0.0, std::plus(),
                                      size_of_value<From>);
    }
  }
}

// Copies the stored part of A, and returns the largest sum of magnitudes in a row; NaN if one is.
template <class From, class To>
double convert(const Matrix& a, const Matrix& copy, ThreadPool& pool) {
  // A fixed number, so that the sums do not depend on the threads.
  constexpr Index pieces = 16;
  const Index order = a.rows();
  const Index width = ceil_div(order, pieces);
  std::vector<double> sums(static_cast<std::size_t>(pieces * order));
  pool.parallel_for({0, order}, width, [&](Range columns) {
    convert_columns<From, To>(a, columns, copy, sums.data() + columns.first / width * order);
  });
  for (Index at = order; at < pieces * order; ++at) sums.data()[at % order] += sums.data()[at];
  sums.resize(static_cast<std::size_t>(order));
  const auto is_nan = [](double sum) { return std::isnan(sum); };
  return std::ranges::any_of(sums, is_nan) ? NAN : std::ranges::max(sums);
}

// NaN if the column has one.
template <class T>
double largest_in(const Matrix& matrix, Index column) {
  double largest = 0;
  for (Index i = 0; i < matrix.rows() && !std::isnan(largest); ++i) {
    const double size = size_of_value(at<T>(matrix, i, column));
    if (!(size <= largest)) largest = size;
  }
  return largest;
}

template <class T>
void assign(const Matrix& from, const Matrix& to) {
  for (Index j = 0; j < from.columns(); ++j) {
    for (Index i = 0; i < from.rows(); ++i) at<T>(to, i, j) = at<T>(from, i, j);
  }
}

// The factors of a copy of A.
class Factors {
 public:
  Factors(Execution& execution, Type type, const Matrix& a)
      : execution_(execution), copy_(type, a), pivots_(static_cast<std::size_t>(a.rows())) {}

  [[nodiscard]] const Matrix& view() const { return copy_.view; }
  Index compute() { return run(is_general() ? Routine::getrf : Routine::potrf, {}); }
  void solve(const Matrix& b) { run(is_general() ? Routine::getrs : Routine::potrs, b); }

 private:
  [[nodiscard]] bool is_general() const { return view().structure == Structure::general; }
  Index run(Routine routine, const Matrix& b) {
    return execution_.run(
        {.routine = routine, .a = view(), .b = b, .pivots = ops::view_of_pivots(pivots_)});
  }

  Execution& execution_;
  Scratch copy_;
  std::vector<Pivot> pivots_;
};

// The steps that it took, or none if it does not converge.
template <class Double, class Single>
std::optional<Index> refine(Execution& execution, const Matrix& a, const Matrix& b,
                            const Matrix& x) {
  const Type single = is_complex(a.type) ? Type::c64 : Type::f32;
  Factors factors(execution, single, a);
  const double norm = convert<Double, Single>(a, factors.view(), execution.pool_for(a));
  if (!(norm < std::numeric_limits<float>::max()) || factors.compute() != 0) return std::nullopt;

  // LAPACK's bound must be met. Steps go on below it for as long as they pay, up to what a solve
  // in double precision gives at its best.
  const double good = std::sqrt(static_cast<double>(a.rows())) * unit_roundoff;
  const double best = std::min(good, 16 * unit_roundoff);
  const Scratch residual(a.type, b);
  const Scratch correction(single, b);
  assign<Double>(b, residual.view);
  std::vector<double> scales(static_cast<std::size_t>(b.columns()));
  double last = INFINITY;
  for (Index step = 0; step <= most_steps; ++step) {
    // Each column is brought to the size of A's rows, so that single precision has the range.
    for (Index j = 0; j < b.columns(); ++j) {
      const double size = largest_in<Double>(residual.view, j) / std::sqrt(norm);
      const double scale = scales[static_cast<std::size_t>(j)] =
          std::isnormal(size) ? std::ldexp(1.0, std::ilogb(size)) : 1;
      for (Index i = 0; i < b.rows(); ++i)
        at<Single>(correction.view, i, j) =
            static_cast<Single>(at<Double>(residual.view, i, j) / scale);
    }
    factors.solve(correction.view);
    for (Index j = 0; j < b.columns(); ++j) {
      for (Index i = 0; i < b.rows(); ++i) {
        const Double change = static_cast<Double>(at<Single>(correction.view, i, j)) *
                              scales[static_cast<std::size_t>(j)];
        at<Double>(x, i, j) = step == 0 ? change : at<Double>(x, i, j) + change;
      }
    }
    assign<Double>(b, residual.view);
    execution.subtract_product(a, x, residual.view);

    double error = 0;
    for (Index j = 0; j < b.columns(); ++j) {
      const double size = largest_in<Double>(residual.view, j);
      const double own = size == 0 ? 0 : size / norm / largest_in<Double>(x, j);
      if (!std::isfinite(own)) return std::nullopt;
      error = std::max(error, own);
    }
    const bool stalls = error > last / 2;
    if (error <= best || (stalls && error <= good)) return step;
    if (stalls) break;
    last = error;
  }
  return std::nullopt;
}

template <class Double, class Single>
Refinement solve_in(Execution& execution, const Matrix& a, const Matrix& b, const Matrix& x) {
  // X is written only once the matrix is known to be regular.
  const Scratch solution(a.type, x);
  Refinement result{refine<Double, Single>(execution, a, b, solution.view).value_or(-1)};
  if (result.steps < 0) {
    Factors factors(execution, a.type, a);
    convert<Double, Double>(a, factors.view(), execution.pool_for(a));
    result.info = factors.compute();
    if (result.info != 0) return result;
    assign<Double>(b, solution.view);
    factors.solve(solution.view);
  }
  assign<Double>(solution.view, x);
  return result;
}

}  // namespace

Refinement solve_mixed(Execution& execution, const Matrix& a, const Matrix& b, const Matrix& x) {
  if (a.rows() == 0) return {};
  return is_complex(a.type)
             ? solve_in<std::complex<double>, std::complex<float>>(execution, a, b, x)
             : solve_in<double, float>(execution, a, b, x);
}

}  // namespace tessera
