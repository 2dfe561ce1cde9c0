#include "cluster/test_problem.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <cmath>
#include <limits>

#include "commands/matrix_command.hpp"

namespace tessera::cli::cluster {
namespace {

using Wide = std::complex<double>;
using WideVector = std::vector<Wide>;

// Each part is uniform in [-1, 1).
Wide random_entry(std::int64_t matrix, std::int64_t row, std::int64_t column) {
  const std::array place{matrix, row, column};
  const XXH128_hash_t bits = XXH3_128bits(place.data(), sizeof place);
  const auto uniform = [](std::uint64_t word) {
    return static_cast<double>(static_cast<std::int64_t>(word)) * 0x1p-63;
  };
  return {uniform(bits.low64), uniform(bits.high64)};
}

template <class Entry>
void fill_share(Share& share, Entry entry) {
  with_element(info(share.element()).type, [&]<class T>(T) {
    T* const values = reinterpret_cast<T*>(share.data());
    share.for_each([&](std::int64_t row, std::int64_t column, std::int64_t place) {
      if constexpr (std::is_floating_point_v<T>) {
        values[place] = static_cast<T>(entry(row, column).real());
      } else {
        values[place] = static_cast<T>(entry(row, column));
      }
    });
  });
}

enum class Applied : std::uint8_t { whole, lower, adjoint_of_lower };

// The matrix times x, on every rank.
WideVector times(const Share& share, Applied part, const WideVector& x) {
  WideVector y(part == Applied::adjoint_of_lower ? share.columns() : share.rows());
  with_element(info(share.element()).type, [&]<class T>(T) {
    const T* const values = reinterpret_cast<const T*>(share.data());
    share.for_each([&](std::int64_t row, std::int64_t column, std::int64_t place) {
      if (part != Applied::whole && row < column) return;
      if (part == Applied::adjoint_of_lower) {
        y[column] += std::conj(Wide(values[place])) * x[row];
      } else {
        y[row] += Wide(values[place]) * x[column];
      }
    });
  });
  MPI_Allreduce(MPI_IN_PLACE, y.data(), static_cast<int>(y.size()), MPI_C_DOUBLE_COMPLEX, MPI_SUM,
                MPI_COMM_WORLD);
  // MPI does not promise that all ranks round a sum alike, and they must reach one verdict.
  MPI_Bcast(y.data(), static_cast<int>(y.size()), MPI_C_DOUBLE_COMPLEX, 0, MPI_COMM_WORLD);
  return y;
}

// For a sum of n entries of the result, whose errors have random signs.
double allowed_difference(const BenchCall& call) {
  const auto n = static_cast<double>(call.shape.n);
  const auto k = static_cast<double>(call.shape.k);
  if (call.factors()) return tolerance_unit(call) * n;
  const double variance = (is_complex(call.type) ? 2 : 1) / 3.0;
  const double of_the_check = 8 * 0x1p-52 * n * std::sqrt(k);
  return variance * (tolerance_unit(call) * k * std::sqrt(n) + of_the_check);
}

}  // namespace

TestProblem::TestProblem(const MpiJob& job, const Distribution& distribution, const BenchCall& call)
    : call_(call) {
  const auto [m, n, k] = call.shape;
  std::vector<formats::Shape> shapes{{m, n}};
  if (!call.factors()) shapes.insert(shapes.begin(), {{m, k}, {k, n}});
  shares_ =
      allocate_shares(job, distribution, shapes, *requested_type(std::string(name_of(call.type))),
                      formats::MemoryBudget::of_this_process(), "--size " + call.size_name());
  signs_ = random_signs<Wide>(n);
  if (call.factors()) {
    reset();
    expected_ = times(shares_[0], Applied::whole, signs_);
    return;
  }
  for (const int matrix : {0, 1}) {
    fill_share(shares_[matrix], [&](auto i, auto j) { return random_entry(matrix, i, j); });
  }
  expected_ = times(shares_[0], Applied::whole, times(shares_[1], Applied::whole, signs_));
}

void TestProblem::reset() {
  if (!call_.factors()) {
    fill_share(shares_.back(), [](auto, auto) { return Wide(std::nan("")); });
    return;
  }
  // The eigenvalues lie within 1.7 sqrt(n) of the diagonal. A larger one would hide a lost update.
  const double diagonal = 3 * std::sqrt(static_cast<double>(call_.shape.n));
  fill_share(shares_.back(), [&](std::int64_t i, std::int64_t j) {
    const Wide entry = random_entry(0, std::max(i, j), std::min(i, j));
    return i == j ? Wide(diagonal + entry.real()) : i > j ? entry : std::conj(entry);
  });
}

void TestProblem::run(const GridEngine& grid) {
  if (call_.factors()) return grid.factor(shares_[0]);
  grid.multiply(1, shares_[0], shares_[1], 0, shares_[2]);
}

CheckResult TestProblem::inspect() const {
  const Share& result = shares_.back();
  const WideVector got = call_.factors() ? times(result, Applied::lower,
                                                 times(result, Applied::adjoint_of_lower, signs_))
                                         : times(result, Applied::whole, signs_);
  const double allowed = allowed_difference(call_);
  double worst = 0;
  double largest = std::numeric_limits<double>::min();
  for (std::size_t row = 0; row < got.size(); ++row) {
    const double difference = std::abs(got[row] - expected_[row]);
    if (!(difference <= allowed)) {
      return {fmt::format("wrong result: row {} is off by {:.3g}, where rounding explains {:.3g}",
                          row + 1, difference, allowed)};
    }
    worst = std::max(worst, difference);
    largest = std::max(largest, std::abs(expected_[row]));
  }
  return {"", worst / largest};
}

double TestProblem::share_bytes() const {
  double bytes = 0;
  for (const Share& share : shares_) {
    bytes += formats::Shape{share.local_rows(), share.local_columns()}.bytes(share.element());
  }
  return bytes;
}

}  // namespace tessera::cli::cluster
