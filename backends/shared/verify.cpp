#include "backends/shared/verify.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <random>
#include <vector>

#include "core/elements.hpp"

namespace tessera {
namespace {

template <class T>
using Wide = std::conditional_t<is_complex_v<T>, std::complex<double>, double>;

// A vector, and for each element the sum of the sizes of all the terms that went into it.
template <class W>
struct Bounded {
  explicit Bounded(Index count)
      : values(static_cast<std::size_t>(count)), sizes(static_cast<std::size_t>(count)) {}

  std::vector<W> values;
  std::vector<double> sizes;
};

// The part of y = A x that `Ways` stored columns give, within those stored rows.
template <class T, Index Ways>
[[gnu::always_inline]] inline void add_columns(const Matrix& a, Index first, Range rows,
                                               const Bounded<Wide<T>>& x, Bounded<Wide<T>>& y) {
  using W = Wide<T>;
  const T* columns = a.elements<T>() + first * a.leading_dimension;
  const auto at = [columns, stride = a.leading_dimension, conjugated = a.conjugated](Index i,
                                                                                     Index way) {
    const auto value = static_cast<W>(widen(columns[i + way * stride]));
    return conjugated ? conjugate(value) : value;
  };
  const W* x_values = x.values.data();
  const double* x_sizes = x.sizes.data();
  W* __restrict y_values = y.values.data();
  double* __restrict y_sizes = y.sizes.data();
  if (a.transposed) {
    std::array<W, Ways> values{};
    std::array<double, Ways> sizes{};
    for (Index i = rows.first; i < rows.end(); ++i) {
      for (Index way = 0; way < Ways; ++way) {
        values.data()[way] += times(x_values[i], at(i, way));
        sizes.data()[way] += x_sizes[i] * size_of_value(at(i, way));
      }
    }
    std::ranges::copy(values, y_values + first);
    std::ranges::copy(sizes, y_sizes + first);
    return;
  }
  for (Index i = rows.first; i < rows.end(); ++i) {
    W value{};
    double size = 0;
    for (Index way = 0; way < Ways; ++way) {
      value += times(x_values[first + way], at(i, way));
      size += x_sizes[first + way] * size_of_value(at(i, way));
    }
    y_values[i] += value;
    y_sizes[i] += size;
  }
}

template <class T>
[[gnu::always_inline]] inline void add_block(const Matrix& a, Range rows, Range columns,
                                             const Bounded<Wide<T>>& x, Bounded<Wide<T>>& y) {
  constexpr Index ways = 4;
  Index j = columns.first;
  for (; j + ways <= columns.end(); j += ways) add_columns<T, ways>(a, j, rows, x, y);
  for (; j < columns.end(); ++j) add_columns<T, 1>(a, j, rows, x, y);
}

// With vectors of two, as every x86-64 has them, the check is slower than the memory.
#ifdef __x86_64__
template <class T>
[[gnu::target("avx2")]] void add_block_with_avx2(const Matrix& a, Range rows, Range columns,
                                                 const Bounded<Wide<T>>& x, Bounded<Wide<T>>& y) {
  add_block<T>(a, rows, columns, x, y);
}
#endif

template <class T>
void add_block_quickly(const Matrix& a, Range rows, Range columns, const Bounded<Wide<T>>& x,
                       Bounded<Wide<T>>& y) {
#ifdef __x86_64__
  if constexpr (std::is_floating_point_v<T>) {
    if (__builtin_cpu_supports("avx2")) return add_block_with_avx2<T>(a, rows, columns, x, y);
  }
#endif
  add_block<T>(a, rows, columns, x, y);
}

// A x. Each element of A counts as at least `floor` in size. With `masked`, columns whose x has no
// size are not read.
template <class T>
Bounded<Wide<T>> times_vector(const Matrix& a, const Bounded<Wide<T>>& x, double floor, bool masked,
                              ThreadPool& pool) {
  Bounded<Wide<T>> y(a.rows());
  double all_sizes = 0;
  for (const double size : x.sizes) all_sizes += size;
  pool.parallel_for(
      {0, a.rows()}, std::max<Index>(1024, grain_bytes / a.columns()), [&](Range rows) {
        if (masked || a.structure != Structure::general) {
          for (Index j = 0; j < a.columns(); ++j) {
            const double size = x.sizes.data()[j];
            for (Index i = rows.first; i < rows.end() && (size != 0 || !masked); ++i) {
              const auto value = static_cast<Wide<T>>(element_of<T>(a, i, j));
              y.values.data()[i] += times(x.values.data()[j], value);
              y.sizes.data()[i] += size * size_of_value(value);
            }
          }
        } else {
          const Range columns = a.transposed ? rows : Range{0, a.columns()};
          const Range down = a.transposed ? Range{0, a.columns()} : rows;
          add_block_quickly<T>(a, down, columns, x, y);
        }
        for (Index i = rows.first; i < rows.end(); ++i) y.sizes.data()[i] += floor * all_sizes;
      });
  return y;
}

// A matrix instruction sums 16 products of halves, and on RDNA3 those of the padding cost bits too.
Index least_terms(const Product& product) { return is_half(product.type()) ? 16 : 0; }

template <class T>
class Check {
 public:
  Check(const Product& product, const Matrix& sum, double input_rounding, ThreadPool& pool)
      : a_(product.a),
        b_(product.b),
        sum_(sum),
        alpha_(product.kernel_alpha().real()),
        terms_(static_cast<double>(std::max(product.work().depth.count, least_terms(product)))),
        input_rounding_(input_rounding),
        pool_(pool) {}

  bool passes() {
    Bounded<W> x = random_vector();
    Bounded<W> right = times_vector<T>(b_, x, floor, false, pool_);
    const bool masked = !std::ranges::all_of(right.sizes, is_finite);
    if (masked) {
      leave_out_infinite_columns(x);
      right = times_vector<T>(b_, x, floor, true, pool_);
    }
    const Bounded<W> expected = times_vector<T>(a_, right, floor, false, pool_);
    const Bounded<W> found = times_vector<Sum<T>>(sum_, x, 0, masked, pool_);

    // The signs of x keep rounding errors from adding up, so this is seldom reached by them.
    const auto width = static_cast<double>(b_.columns());
    const double suspect =
        4 * unit * (1 + std::sqrt(terms_ / width)) + 2 * input_rounding_ / std::sqrt(width);
    for (std::size_t i = 0; i < found.values.size(); ++i) {
      const double error = size_of_value(found.values[i] - alpha_ * expected.values[i]);
      const double size = std::abs(alpha_) * expected.sizes[i];
      if (is_finite(size) && !(error <= suspect * size + 2 * width * underflow()) &&
          !row_passes(static_cast<Index>(i))) {
        return false;
      }
    }
    return true;
  }

 private:
  using W = Wide<T>;
  using Limits = std::numeric_limits<decltype(std::abs(Sum<T>{}))>;
  static constexpr double unit = Limits::epsilon() / 2;
  // A device may take a subnormal input for zero, which is then within the rounding of this.
  static constexpr double floor = Limits::min() / unit;

  static bool is_finite(double value) { return std::isfinite(value); }
  [[nodiscard]] double underflow() const {
    return 4 * (terms_ + 1) * Limits::min() * std::max(1.0, std::abs(alpha_));
  }

  // Of sizes from 1 to 2, so that no error is lost and two hardly ever cancel.
  [[nodiscard]] Bounded<W> random_vector() const {
    thread_local std::mt19937_64 random(std::random_device{}());
    Bounded<W> x(b_.columns());
    for (std::size_t j = 0; j < x.values.size(); ++j) {
      const std::uint64_t bits = random();
      x.sizes[j] = 1 + static_cast<double>(bits >> 12) * 0x1p-52;
      x.values[j] = bits % 2 == 0 ? x.sizes[j] : -x.sizes[j];
    }
    return x;
  }

  void leave_out_infinite_columns(Bounded<W>& x) const {
    Bounded<W> ones(b_.rows());
    std::ranges::fill(ones.sizes, 1);
    const Bounded<W> columns = times_vector<T>(b_.transpose(), ones, 0, false, pool_);
    for (std::size_t j = 0; j < x.values.size(); ++j) {
      if (!is_finite(columns.sizes[j])) x.values[j] = x.sizes[j] = 0;
    }
  }

  [[nodiscard]] bool row_passes(Index i) const {
    Bounded<W> row(a_.columns());
    for (Index p = 0; p < a_.columns(); ++p) {
      row.values.data()[p] = static_cast<W>(element_of<T>(a_, i, p));
      row.sizes.data()[p] = size_of_value(row.values.data()[p]) + floor;
    }
    const Bounded<W> expected = times_vector<T>(b_.transpose(), row, floor, false, pool_);
    // Twice the bound for either side, since matrix cores cut their sums off instead of rounding.
    const double rounding = 4 * (terms_ + 2) * unit + 4 * input_rounding_;
    for (Index j = 0; j < b_.columns(); ++j) {
      const double size = expected.sizes.data()[j];
      const bool may_overflow = !(size * std::max(1.0, std::abs(alpha_)) < Limits::max() / 4);
      const double error = size_of_value(static_cast<W>(element_of<Sum<T>>(sum_, i, j)) -
                                         alpha_ * expected.values.data()[j]);
      if (!may_overflow && !(error <= rounding * std::abs(alpha_) * size + underflow()))
        return false;
    }
    return true;
  }

  Matrix a_;
  Matrix b_;
  Matrix sum_;
  double alpha_;
  double terms_;
  double input_rounding_;
  ThreadPool& pool_;
};

}  // namespace

bool is_product(const Product& product, const std::byte* sum, Index leading_dimension,
                double input_rounding, ThreadPool& pool) {
  const Type type = sum_of(product.type());
  const Index width = product.c.columns();
  bool passes = true;
  with_element(product.type(), [&]<class T>(T) {
    for (Index item = 0; passes && item < product.c.items.count; ++item) {
      const Matrix own = Matrix::borrow(sum + item * width * leading_dimension * size_of(type),
                                        type, product.c.rows(), width, leading_dimension);
      passes = Check<T>(product.item(item), own, input_rounding, pool).passes();
    }
  });
  return passes;
}

}  // namespace tessera
