#include "engine/test_product.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "core/elements.hpp"
#include "core/shortage.hpp"

namespace tessera {
namespace {

constexpr double least_seconds = 1e-7;

// Exact, since all is integers.
std::vector<double> times(const Matrix& matrix, const std::vector<double>& x) {
  std::vector<double> y(static_cast<std::size_t>(matrix.rows()));
  with_element(matrix.type, [&]<class T>(T) {
    if constexpr (!is_complex_v<T>) {
      const T* element = matrix.elements<T>();
      if (matrix.transposed) {
        for (double& sum : y) {
          for (const double factor : x) sum += factor * widen(*element++);
        }
      } else {
        for (const double factor : x) {
          for (double& sum : y) sum += factor * widen(*element++);
        }
      }
    }
  });
  return y;
}

}  // namespace

bool TestProduct::fits(const Device& device, Type type, Family family, Index edge, Index budget) {
  const Matrix square = Matrix::borrow(nullptr, type, edge, edge, edge);
  const Footprint bytes = device.footprint({square, square, square}, family);
  return std::reduce(bytes.begin(), bytes.end()) <= budget &&
         std::ranges::max(bytes) <= device.info().max_allocation_bytes;
}

TestProduct::TestProduct(Device& device, Type type, Family family, const Problem& problem)
    : device_(device) {
  const auto& [m, n, k, trans_a, trans_b, alpha] = problem;
  Product& product = command_.task.product;
  product = Product{make(type, m, k, trans_a), make(type, k, n, trans_b),
                    make(sum_of(type), m, n, false), alpha};
  command_.task.family = family;
  const Footprint bytes = device.footprint(product, family);
  for (std::size_t role = 0; role < role_count; ++role) {
    if (bytes[role] == 0) continue;
    command_.buffers[role] = buffers_.emplace_back(device.allocate(bytes[role])).get();
  }
}

Matrix TestProduct::make(Type type, Index rows, Index columns, bool transposed) {
  if (transposed) std::swap(rows, columns);
  std::byte* data = memory_.emplace_back(allocate_host(rows * columns * size_of(type))).get();
  const Matrix matrix = Matrix::borrow(data, type, rows, columns, rows);
  std::mt19937_64 random(matrix.region.matrix);
  with_element(type, [&]<class T>(T) {
    // Without a zero, every term that a kernel leaves out shows. RDNA3's matrix cores sum halves
    // exactly only if they have one sign.
    const float sign = is_half(type) ? 1 : -1;
    std::array<T, 8> values{};
    std::ranges::transform(std::array{3 * sign, 2 * sign, sign, 1.F, 1.F, 2.F, 3.F, 4.F},
                           values.begin(), narrow<T>);
    std::uint64_t bits = 0;
    for (Index i = 0; i < rows * columns; ++i) {
      bits = i % 16 == 0 ? random() : bits >> 4;
      matrix.elements<T>()[i] = values[bits % values.size()];
    }
  });
  return matrix.transpose(transposed);
}

double TestProduct::time(Lane lane, Role role, int runs) {
  if (lane != lane_compute && command_.buffers[role] == nullptr) return 0;
  command_.lane = lane;
  command_.role = role;
  double best = INFINITY;
  for (int run = 0; run < runs; ++run) {
    std::unique_lock lock(mutex_);
    device_.submit(command_, *this);
    ended_.wait(lock, [&] { return completion_.has_value(); });
    const Completion completion = std::exchange(completion_, std::nullopt).value_or(Completion{});
    // The kernel is not to blame, and must not be remembered as failing.
    if (completion.fault == Fault::host_memory) throw std::bad_alloc();
    if (completion.failed) throw Failure(Fault::device, "{}", completion.error);
    if (lane == lane_compute) terms_ = command_.task.opens ? 1 : terms_ + 1;
    best = std::min(best, completion.seconds);
  }
  return std::max(best, least_seconds);
}

void TestProduct::start() {
  time(lane_upload, role_a, 1);
  time(lane_upload, role_b, 1);
  time(lane_compute, role_c, 1);
}

void TestProduct::accumulate() {
  command_.task.opens = false;
  time(lane_compute, role_c, 1);
  command_.task.opens = true;
}

// Compares weighted row sums of C with A times those of B.
void TestProduct::check() {
  time(lane_download, role_c, 1);
  const Product& product = command_.task.product;
  std::vector<double> x(static_cast<std::size_t>(product.c.columns()));
  std::iota(x.begin(), x.end(), 1.0);
  std::vector<double> expected = times(product.a, times(product.b, x));
  for (double& sum : expected) sum *= terms_ * product.alpha.real();
  if (times(product.c, x) != expected) {
    throw Failure(Fault::device, "it gives a wrong result for {}x{}x{}", product.c.rows(),
                  product.c.columns(), product.a.columns());
  }
}

void TestProduct::complete(const Completion& completion) noexcept {
  const std::lock_guard lock(mutex_);
  completion_ = Completion{.failed = completion.failed,
                           .fault = completion.fault,
                           .error = {},
                           .seconds = completion.seconds};
  runs_short([&] { completion_->error = completion.error; });
  ended_.notify_one();
}

}  // namespace tessera
