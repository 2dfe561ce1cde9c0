// Random schedules with the arithmetic really done, so that a lost, doubled or stale tile shows as
// a wrong integer.
#include <doctest/doctest.h>

#include <deque>
#include <map>

#include "machine.hpp"

using namespace tessera;
using namespace tessera::sim;

namespace {

double& at(const Matrix& matrix, Index row, Index column) {
  return matrix.elements<double>()[row * matrix.row_stride() + column * matrix.column_stride()];
}

// C = alpha A B + beta C.
void multiply(const Product& product) {
  for (Index j = 0; j < product.c.columns(); ++j) {
    for (Index i = 0; i < product.c.rows(); ++i) {
      double sum = 0;
      for (Index p = 0; p < product.a.columns(); ++p)
        sum += at(product.a, i, p) * at(product.b, p, j);
      double& out = at(product.c, i, j);
      out = product.alpha.real() * sum + (product.beta == 0.0 ? 0 : product.beta.real() * out);
    }
  }
}

// Plays the devices: keeps what their buffers hold, and now and then fails a command.
class Hardware {
 public:
  Hardware(std::mt19937_64& random, std::vector<bool> may_fail)
      : random_(random), may_fail_(std::move(may_fail)) {}

  void operator()(std::size_t device, const Command& command, Completion& completion) {
    completion.failed = may_fail_[device] && random_() % 40 == 0;
    failures += completion.failed ? 1 : 0;
    const Product& tile = command.task.product;
    const auto operand = [&](Role role, const Matrix& matrix) {
      if (command.buffers[role] == nullptr) return matrix;
      std::vector<double>& contents = buffers_[command.buffers[role]];
      contents.resize(static_cast<std::size_t>(matrix.rows() * matrix.columns()), NAN);
      return Matrix::borrow(contents.data(), Type::f64, matrix.rows(), matrix.columns(),
                            matrix.rows());
    };
    if (command.lane == lane_download) {
      completion.columns_committed = completion.failed
                                         ? static_cast<Index>(random_() % 3) * tile.c.columns() / 2
                                         : tile.c.columns();
      add(operand(role_c, tile.c), tile.beta.real(), tile.c, completion.columns_committed);
    } else if (completion.failed) {
      buffers_.erase(command.buffers[command.lane == lane_upload ? command.role : role_c]);
    } else if (command.lane == lane_upload) {
      const Matrix& source = command.role == role_a ? tile.a : tile.b;
      add(source, 0, operand(command.role, source), source.columns());
    } else {
      const double first = command.buffers[role_c] == nullptr ? tile.beta.real() : 0;
      multiply({operand(role_a, tile.a), operand(role_b, tile.b), operand(role_c, tile.c),
                tile.alpha, command.task.opens ? first : 1});
    }
  }

  int failures = 0;

 private:
  static void add(const Matrix& from, double beta, const Matrix& to, Index columns) {
    for (Index j = 0; j < columns; ++j) {
      for (Index i = 0; i < to.rows(); ++i)
        at(to, i, j) = at(from, i, j) + (beta == 0 ? 0 : beta * at(to, i, j));
    }
  }

  std::mt19937_64& random_;
  std::vector<bool> may_fail_;
  std::map<const Buffer*, std::vector<double>> buffers_;
};

struct Problem {
  Problem(std::mt19937_64& random, std::size_t devices) {
    const auto size = [&](std::uint64_t most) { return 1 + static_cast<Index>(random() % most); };
    const bool deep = random() % 4 == 0;
    const Index m = size(deep ? 4 : 30);
    const Index n = size(deep ? 4 : 30);
    const Index k = size(deep ? 300 : 30);
    const auto fill = [&](std::vector<double>& values, Index rows, Index columns) {
      for (Index i = 0; i < rows * columns; ++i) values.push_back(static_cast<double>(size(9) - 5));
      return Matrix::borrow(values.data(), Type::f64, rows, columns, rows);
    };
    product = {fill(a, k, m).transpose(), fill(b, k, n), fill(c, m, n), 2,
               static_cast<double>(size(3) - 1)};
    expected = c;
    multiply({product.a, product.b, Matrix::borrow(expected.data(), Type::f64, m, n, m), 2,
              product.beta});
    tile = 2 + size(9);
    device_count = devices;
  }

  Job& start(const Plan& plan) {
    if (plan.splits_k) {
      for (double& value : c) value *= product.beta.real();
      product = product.as_partial();
    }
    Gemm& operation = operations.emplace_back(product, device_count);
    for (const Share& share : plan.shares) operation.add(share);
    Job& job = jobs.emplace_back(product, operation);
    job.takers = plan.takers;
    return job;
  }

  std::vector<double> a, b, c, expected;
  Product product;
  Index tile;
  std::size_t device_count;
  std::deque<Gemm> operations;
  std::deque<Job> jobs;
};

// Slow enough that products this small are worth sharing, and not as fast as it is believed to be.
SimulatedDevice random_device(std::mt19937_64& random, bool host) {
  const Card card{log_uniform(random, 1e5, 5e6), host ? 0 : log_uniform(random, 1e5, 1e7)};
  SimulatedDevice device = device_of(card, static_cast<Index>(log_uniform(random, 1e3, 1e5)));
  device.actual = device_of({card.rate * log_uniform(random, 0.2, 5), card.bandwidth}).actual;
  return device;
}

}  // namespace

TEST_CASE("concurrent products are exact under tight budgets, wrong models and failing devices") {
  int failures = 0;
  int k_splits = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<SimulatedDevice> devices;
    std::vector<bool> may_fail;
    for (std::uint64_t i = 0; i <= seed % 4; ++i) {
      devices.push_back(random_device(random, i == 0 && random() % 2 == 0));
      may_fail.push_back(i > 0 && seed % 3 == 0);
    }
    Hardware hardware(random, may_fail);
    bool within_budgets = true;
    Simulator simulator(
        devices,
        [&](const Event& event) {
          within_budgets &= event.peak_bytes <= devices[event.device].budget;
        },
        std::ref(hardware));

    std::deque<Problem> problems;
    std::vector<Job*> jobs;
    for (std::uint64_t i = 0; i <= seed % 5 / 2; ++i) {
      Problem& problem = problems.emplace_back(random, devices.size());
      const Plan plan = (random() % 3 == 0 ? plan_by_weight : plan_by_speed)(
          problem.product, simulator.workers(Type::f64), problem.tile);
      k_splits += plan.splits_k ? 1 : 0;
      jobs.push_back(&problem.start(plan));
    }
    while (!jobs.empty()) {
      simulator.run(jobs);
      REQUIRE(std::ranges::all_of(jobs, &Job::done));
      jobs.clear();
      for (Problem& problem : problems) {
        const std::vector<Box> undone = std::move(problem.jobs.back().undone);
        if (undone.empty()) continue;
        jobs.push_back(&problem.start(
            plan_boxes(problem.product, undone, simulator.workers(Type::f64), problem.tile)));
      }
    }
    for (const Problem& problem : problems) REQUIRE(problem.c == problem.expected);
    REQUIRE(within_budgets);
    failures += hardware.failures;
  }
  CHECK(failures > 50);
  CHECK(k_splits > 50);
}
