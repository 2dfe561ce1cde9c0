// How good the plans are, on the virtual clock.
#include <doctest/doctest.h>

#include "engine/plan_cache.hpp"
#include "plan/repeat.hpp"
#include "plan/strips.hpp"
#include "survey.hpp"

using namespace tessera;
using namespace tessera::sim;

namespace {

constexpr Index n = 32768;
constexpr double cube_flops = 2.0 * n * n * n;

}  // namespace

TEST_CASE("the yardstick agrees with machines that can be worked out by hand") {
  const auto best = [](std::vector<Gpu> cards) { return best_partition_seconds(cards, n, n, n); };
  const auto about = [](double seconds) { return doctest::Approx(seconds).epsilon(0.003); };
  CHECK(best({{3e12, 1e12}, {1e12, 1e12}}) == about(cube_flops / 4e12));
  // Bound by their links, two take a half each, and four take a quadrant each.
  const Gpu starved{1e15, 1e9};
  CHECK(best({starved, starved}) == about(1.5 * 8 * n * n / 1e9));
  CHECK(best({starved, starved, starved, starved}) == about(8.0 * n * n / 1e9));
}

TEST_CASE("random machines end within 10% of the best partition, and gain from every device") {
  for (std::uint64_t seed = 0; seed < 49; ++seed) {
    CAPTURE(seed);
    const Verdict verdict = judge(seed);
    // At the ridge point no schedule gets within 12.5%.
    CHECK(verdict.over_best <= (verdict.at_the_ridge_point ? 1.14 : 1.10));
    CHECK(verdict.over_fewer <= 1.02);
  }
}

TEST_CASE("a device whose uploads take as long as its kernels comes close to the floor of 9/8") {
  const double rate = 1e13;
  const double seconds = cube_flops / rate;
  const Outcome outcome =
      simulate(machine_of(std::array{Gpu{rate, 2.0 * 8 * n * n / seconds}}), shape(n, n, n));
  CHECK(outcome.seconds / seconds >= 1.125);
  CHECK(outcome.seconds / seconds <= 1.15);
}

TEST_CASE("devices added one by one never slow a product, whatever its shape") {
  const std::vector<Gpu> cards{{1e13, 4e9}, {2e11, 0},   {2e11, 1e9}, {1e13, 5e8},
                               {3e12, 2e9}, {2e11, 1e8}, {1e13, 4e9}, {5e11, 16e9}};
  for (const Product& product : {shape(n, n, n), shape(4 * n, n / 4, n), shape(n, n, 512),
                                 shape(256, 256, 64 * n), shape(2048, 2048, 2048)}) {
    double before = INFINITY;
    for (std::size_t count = 1; count <= cards.size(); ++count) {
      CAPTURE(count);
      CAPTURE(product.a.columns());
      const double seconds = simulate(machine_of(std::span(cards).first(count)), product).seconds;
      CHECK(seconds <= 1.02 * before);
      before = seconds;
    }
  }
}

TEST_CASE("a device that could only delay the end stays idle") {
  const Outcome outcome =
      simulate(machine_of(std::array{Gpu{1e13, 2e10}, Gpu{1e9, 1e6}}), shape(4096, 4096, 4096));
  CHECK(outcome.flops[1] == 0);
}

TEST_CASE("a result too small to share is split along k") {
  const std::vector<SimulatedDevice> devices =
      machine_of(std::array{Gpu{1e12, 1e10}, Gpu{1e12, 1e10}});
  const Index k = Index{1} << 22;
  const Outcome outcome = simulate(devices, shape(64, 64, k));
  CHECK(outcome.flops[0] == doctest::Approx(outcome.flops[1]).epsilon(0.02));
  // No element of A or B went to both.
  CHECK(outcome.bytes_in[0] + outcome.bytes_in[1] == k * 2 * 64 * 8);
}

TEST_CASE("a device that is slower than believed loses work to the others") {
  std::vector<SimulatedDevice> devices = machine_of(std::array{Gpu{1e12, 2e10}, Gpu{1e12, 2e10}});
  devices[1].actual = device_of({2.5e11, 2e10}).actual;
  CHECK(simulate(devices, shape(n, n, n)).seconds <= 1.08 * cube_flops / 1.25e12);
}

TEST_CASE("a device that runs out of memory comes back with a smaller budget") {
  bool failed = false;
  Simulator simulator(std::array{device_of({1e13, 1e10})}, {},
                      [&](std::size_t, const Command& command, Completion& completion) {
                        if (command.lane == lane_compute && !std::exchange(failed, true))
                          completion.fail(Failure(Fault::memory, "full"));
                      });
  const Product product = shape(8192, 8192, 8192);
  const std::vector<Worker> before = simulator.workers(Type::f64);
  const auto run = [&](const Plan& plan) {
    Gemm operation(product, 1);
    for (const Share& share : plan.shares) operation.add(share);
    Job job(product, operation);
    simulator.run(std::array{&job});
    return job.undone;
  };
  const Plan plan = plan_by_speed(product, before, std::nullopt);
  CHECK_FALSE(run(plan).empty());
  const std::vector<Worker> after = simulator.workers(Type::f64);
  REQUIRE(after.size() == 1);
  CHECK(after[0].budget < product.a.bytes());
  // A plan for the old budget is given back, and a new one runs to its end.
  CHECK_FALSE(run(plan).empty());
  CHECK(run(plan_by_speed(product, after, std::nullopt)).empty());
}

TEST_CASE("two devices on the host's cores end together, though one is slower than believed") {
  std::vector<SimulatedDevice> devices = machine_of(std::vector<Gpu>(2, {1e11, 2e10}));
  for (SimulatedDevice& device : devices) device.info.kind = DeviceKind::cpu;
  devices[1].actual = device_of({0.8e11, 2e10}).actual;
  const Outcome outcome = simulate(devices, shape(4096, 4096, 4096));
  CHECK(outcome.lane_seconds[0][lane_compute] ==
        doctest::Approx(outcome.lane_seconds[1][lane_compute]).epsilon(0.03));
}

TEST_CASE(
    "work that the host drops while it works in place is not offered for another run as if it were "
    "whole") {
  Simulator simulator(std::array{device_of({1e11, 0})}, {},
                      [](std::size_t, const Command&, Completion& completion) {
                        completion.failed = true;
                        completion.error = "no memory";
                      });
  const Product product = shape(64, 64, 64);
  Gemm operation(product, 1);
  operation.add(plan_by_speed(product, simulator.workers(Type::f64), std::nullopt).shares.front());
  Job job(product, operation);
  simulator.run(std::array{&job});
  CHECK(job.abandoned);
}

TEST_CASE("A and B cross the link once while memory lasts") {
  const Outcome outcome = simulate(machine_of(std::array{Gpu{1e13, 1e10}}), shape(n, n, n));
  CHECK(outcome.bytes_in[0] == n * n * 2 * 8);
  CHECK(outcome.seconds <= 1.03 * cube_flops / 1e13);
  CHECK(outcome.predicted == doctest::Approx(outcome.seconds).epsilon(0.02));
}

TEST_CASE("under a tight budget the uploads stay near the least that the budget allows") {
  for (const Index part : {4, 64}) {
    const Index elements = n * n / part;
    const Outcome outcome =
        simulate(std::array{device_of({1e13, 2e9}, 8 * elements)}, shape(n, n, n));
    CHECK(outcome.peak_bytes[0] <= 8 * elements);
    CHECK(static_cast<double>(outcome.bytes_in[0]) / 8 <= 2 * cube_flops / std::sqrt(elements));
  }
}

TEST_CASE("the bound on the traffic holds with panels that are padded to a register tile") {
  for (const Index panel_rows : {12, 24, 48}) {
    for (Index edge = 500; edge < 1500; edge += 100) {
      CAPTURE(panel_rows);
      CAPTURE(edge);
      const Index elements = edge * edge / 4;
      SimulatedDevice device = device_of({1e11, 1e10}, 8 * elements);
      device.info.kind = DeviceKind::cpu;
      device.panel_rows = panel_rows;
      const Outcome outcome = simulate(std::array{device}, shape(edge, edge, edge));
      // 4 n^3 / sqrt(M) + 2 n^2, less the download.
      CHECK(outcome.bytes_in[0] / 8 <= 9 * edge * edge);
    }
  }
}

TEST_CASE("a strip that changes devices takes steps that the new one can") {
  std::array devices{device_of({1e13, 1e10}), device_of({1e13, 1e10})};
  devices[1].info.max_depth = 512;
  const Simulator simulator(devices);
  const std::vector<Worker> workers = simulator.workers(Type::f64);
  Product product = shape(64, 8192, 8192);
  product.formula = Formula::triangular_solve;
  const Plan first = plan_strips(product, std::span(workers).first(1), std::nullopt, false);
  REQUIRE(first.shares.at(0).tile_depth > 512);
  const Box last{{0, 64}, {8064, 128}, {8064, 128}};
  const Plan rest =
      plan_resumption(product, first, std::array{last}, std::span(workers).subspan(1, 1), false);
  CHECK(rest.shares.at(0).tile_depth <= 512);
}

TEST_CASE("a plan serves again only for the same form, devices, budgets and speeds") {
  const Simulator simulator(machine_of(std::vector<Gpu>(2, {1e13, 8e9})));
  PlanCache cache;
  const auto is_new = [&](const Product& product, std::span<const Worker> workers) {
    bool made = false;
    const Plan plan = cache.plan(product, workers, [&] {
      made = true;
      return plan_by_speed(product, workers, std::nullopt);
    });
    double flops = 0;
    for (const Share& share : plan.shares) flops += share.box.flops();
    CHECK(flops == product.box().flops());
    return made;
  };
  std::vector<Worker> workers = simulator.workers(Type::f64);
  Product product = shape(900, 800, 700);
  CHECK(is_new(product, workers));
  CHECK(!is_new(shape(900, 800, 700), workers));
  CHECK(is_new(shape(900, 800, 701), workers));
  CHECK(is_new(product, std::span(workers).first(1)));
  CHECK(!is_new(product, workers));
  workers[1].model.correction = 1.01;
  CHECK(!is_new(product, workers));
  workers[1].model.correction = 1.1;
  CHECK(is_new(product, workers));
  workers[0].budget /= 2;
  CHECK(is_new(product, workers));
  product.epilogue.activation = Activation::relu;
  CHECK(is_new(product, workers));
  for (Index edge = 1; edge <= 40; ++edge) is_new(shape(edge, 1, 1), workers);
  CHECK(is_new(product, workers));
}

TEST_CASE("tiles on the diagonal of a triangle do not make a device seem faster") {
  SimulatedDevice device = device_of({1e10, 8e9});
  device.actual = device_of({2e10, 8e9}).actual;
  for (const Structure structure : {Structure::general, Structure::symmetric}) {
    Simulator simulator(std::array{device});
    Product product = shape(1024, 1024, 8192);
    product.c.structure = structure;
    Gemm operation(product, 1);
    operation.add({.box = product.box(),
                   .family = Family::tiled,
                   .tile_rows = 1024,
                   .tile_columns = 1024,
                   .tile_depth = 1024});
    Job job(product, operation);
    simulator.run(std::array{&job});
    const double correction = simulator.workers(Type::f64).front().model.correction;
    CHECK((structure == Structure::general ? correction < 0.7 : correction == 1));
  }
}

TEST_CASE("eight cards whose links have time to spare still get boxes that move little") {
  std::vector<Gpu> cards(8, {3e13, 5e10});
  cards.push_back({3e12, 0});
  const Outcome outcome = simulate(machine_of(cards), shape(n, n, n));
  // Two rows of four would move 6 matrices, and strips 9.
  const Index moved = std::reduce(outcome.bytes_in.begin(), outcome.bytes_in.end());
  CHECK(static_cast<double>(moved) <= 6.5 * n * n * 8);
}
