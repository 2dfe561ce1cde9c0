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
  const auto best = [](std::vector<Gpu> gpus) { return best_partition_seconds(gpus, n, n, n); };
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
  const Result result =
      simulate(machine_of(std::array{Gpu{rate, 2.0 * 8 * n * n / seconds}}), shape(n, n, n));
  CHECK(result.seconds / seconds >= 1.125);
  CHECK(result.seconds / seconds <= 1.15);
}

TEST_CASE("devices added one by one never slow a product, whatever its shape") {
  const std::vector<Gpu> gpus{{1e13, 4e9}, {2e11, 0},   {2e11, 1e9}, {1e13, 5e8},
                              {3e12, 2e9}, {2e11, 1e8}, {1e13, 4e9}, {5e11, 16e9}};
  for (const Product& product : {shape(n, n, n), shape(4 * n, n / 4, n), shape(n, n, 512),
                                 shape(256, 256, 64 * n), shape(2048, 2048, 2048)}) {
    double before = INFINITY;
    for (std::size_t count = 1; count <= gpus.size(); ++count) {
      CAPTURE(count);
      CAPTURE(product.a.columns());
      const double seconds = simulate(machine_of(std::span(gpus).first(count)), product).seconds;
      CHECK(seconds <= 1.02 * before);
      before = seconds;
    }
  }
}

TEST_CASE("a device that could only delay the end stays idle") {
  const Result result =
      simulate(machine_of(std::array{Gpu{1e13, 2e10}, Gpu{1e9, 1e6}}), shape(4096, 4096, 4096));
  CHECK(result.flops[1] == 0);
}

TEST_CASE("a result too small to share is split along k") {
  const std::vector<DeviceModel> devices = machine_of(std::array{Gpu{1e12, 1e10}, Gpu{1e12, 1e10}});
  const Index k = Index{1} << 22;
  const Result result = simulate(devices, shape(64, 64, k));
  CHECK(result.flops[0] == doctest::Approx(result.flops[1]).epsilon(0.02));
  // No element of A or B went to both.
  CHECK(result.bytes_in[0] + result.bytes_in[1] == k * 2 * 64 * 8);
}

TEST_CASE("a device that is slower than believed loses work to the others") {
  std::vector<DeviceModel> devices = machine_of(std::array{Gpu{1e12, 2e10}, Gpu{1e12, 2e10}});
  devices[1].actual = device_of({2.5e11, 2e10}).model;
  CHECK(simulate(devices, shape(n, n, n)).seconds <= 1.08 * cube_flops / 1.25e12);
}

TEST_CASE("a device that runs out of memory comes back with a smaller budget") {
  bool failed = false;
  Simulator simulator = simulator_of(
      std::array{device_of({1e13, 1e10})}, [](const Event&) {},
      [&](std::size_t, const Command& command, Completion& completion) {
        if (command.lane == lane_compute && !std::exchange(failed, true))
          completion.fail(Failure(Fault::memory, "full"));
      });
  const Product product = shape(8192, 8192, 8192);
  const std::vector<Worker> before = simulator.workers();
  const auto run = [&](const Plan& plan) {
    return run_plan(simulator, product, plan)->planned.value().undone;
  };
  const Plan plan = plan_by_speed(product, before, std::nullopt);
  CHECK_FALSE(run(plan).empty());
  const std::vector<Worker> after = simulator.workers();
  REQUIRE(after.size() == 1);
  CHECK(after[0].budget < product.a.bytes());
  // A plan for the old budget is given back, and a new one runs to its end.
  CHECK_FALSE(run(plan).empty());
  CHECK(run(plan_by_speed(product, after, std::nullopt)).empty());
}

TEST_CASE("two devices on the host's cores end together, though one is slower than believed") {
  std::vector<DeviceModel> devices = machine_of(std::vector<Gpu>(2, {1e11, 2e10}));
  for (DeviceModel& device : devices) device.info.kind = DeviceKind::cpu;
  devices[1].actual = device_of({0.8e11, 2e10}).model;
  const Result result = simulate(devices, shape(4096, 4096, 4096));
  CHECK(result.lane_seconds[0][lane_compute] ==
        doctest::Approx(result.lane_seconds[1][lane_compute]).epsilon(0.03));
}

TEST_CASE(
    "work that the host drops while it works in place is not offered for another run as if it were "
    "whole") {
  Simulator simulator = simulator_of(
      std::array{device_of({1e11, 0})}, [](const Event&) {},
      [](std::size_t, const Command&, Completion& completion) {
        completion.failed = true;
        completion.error = "no memory";
      });
  const Product product = shape(64, 64, 64);
  CHECK(run_plan(simulator, product, plan_by_speed(product, simulator.workers(), std::nullopt))
            ->abandoned);
}

TEST_CASE("A and B cross the link once while memory lasts") {
  const Result result = simulate(machine_of(std::array{Gpu{1e13, 1e10}}), shape(n, n, n));
  CHECK(result.bytes_in[0] == n * n * 2 * 8);
  CHECK(result.seconds <= 1.03 * cube_flops / 1e13);
  CHECK(result.predicted == doctest::Approx(result.seconds).epsilon(0.02));
}

TEST_CASE("under a tight budget the uploads stay near the least that the budget allows") {
  for (const Index part : {4, 64}) {
    const Index elements = n * n / part;
    const Result result =
        simulate(std::array{device_of({1e13, 2e9}, 8 * elements)}, shape(n, n, n));
    CHECK(result.peak_bytes[0] <= 8 * elements);
    CHECK(static_cast<double>(result.bytes_in[0]) / 8 <= 2 * cube_flops / std::sqrt(elements));
  }
}

TEST_CASE("the bound on the traffic holds with panels that are padded to a register tile") {
  for (const Index panel_rows : {12, 24, 48}) {
    for (Index edge = 500; edge < 1500; edge += 100) {
      CAPTURE(panel_rows);
      CAPTURE(edge);
      const Index elements = edge * edge / 4;
      DeviceModel device = device_of({1e11, 1e10}, 8 * elements);
      device.info.kind = DeviceKind::cpu;
      device.panel_rows = panel_rows;
      const Result result = simulate(std::array{device}, shape(edge, edge, edge));
      // 4 n^3 / sqrt(M) + 2 n^2, less the download.
      CHECK(result.bytes_in[0] / 8 <= 9 * edge * edge);
    }
  }
}

TEST_CASE("a triangular solve gives no device a step that is too deep for it") {
  std::array devices{device_of({1e13, 1e10}), device_of({1e13, 1e10})};
  devices[1].info.max_depth = 512;
  // The tiles are cut as if the second device had been added later, or had been there from the
  // start.
  for (const std::size_t known : {1, 2}) {
    std::array<Index, 2> deepest{};
    Simulator simulator = simulator_of(
        devices, [](const Event&) {},
        [&](std::size_t device, const Command& command, Completion&) {
          deepest.at(device) = std::max(deepest.at(device), command.step.depth());
        });
    Blocking blocking({});
    for (const DeviceModel& device : std::span(devices).first(known))
      blocking.add(device.info, device.budget);
    CallBuilder builder(blocking,
                        [&](TiledMatrix& tiled) { simulator.scheduler().release(tiled); });
    const Product product = shape(16384, 8192, 8192);
    ops::triangular(ops::triangular_product(Formula::triangular_solve, false, 1,
                                            triangle_of(product.b, false), product.c),
                    builder);
    const std::shared_ptr<Call> call = builder.finish([](const Matrix&) {});
    simulator.run(call);
    CHECK(!call->error);
    CHECK((deepest[0] > 512) == (known == 1));
    CHECK(deepest[1] <= 512);
    CHECK(deepest[1] > 0);
  }
}

TEST_CASE("a plan serves again only for the same form, devices, budgets and speeds") {
  const Simulator simulator = simulator_of(machine_of(std::vector<Gpu>(2, {1e13, 8e9})));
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
  std::vector<Worker> workers = simulator.workers();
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
  DeviceModel device = device_of({1e10, 8e9});
  device.actual = device_of({2e10, 8e9}).model;
  for (const Structure structure : {Structure::general, Structure::symmetric}) {
    Simulator simulator = simulator_of(std::array{device});
    Product product = shape(1024, 1024, 8192);
    product.c.structure = structure;
    const Share share{.box = product.box(),
                      .family = Family::tiled,
                      .tile_rows = 1024,
                      .tile_columns = 1024,
                      .tile_depth = 1024};
    run_plan(simulator, product, {{share}});
    const double correction = simulator.workers().front().model.correction;
    CHECK((structure == Structure::general ? correction < 0.7 : correction == 1));
  }
}

TEST_CASE("eight GPUs whose links have time to spare still get boxes that move little") {
  std::vector<Gpu> gpus(8, {3e13, 5e10});
  gpus.push_back({3e12, 0});
  const Result result = simulate(machine_of(gpus), shape(n, n, n));
  // Two rows of four would move 6 matrices, and strips 9.
  const Index moved = std::reduce(result.bytes_in.begin(), result.bytes_in.end());
  CHECK(static_cast<double>(moved) <= 6.5 * n * n * 8);
}
