// How calls in the caller's memory share the scheduler with others.
#include <doctest/doctest.h>

#include <deque>

#include "machine.hpp"

using namespace tessera;
using namespace tessera::sim;

namespace {

// Submits triangular solves without elements, in tiles of 256.
class Solves {
 public:
  explicit Solves(Simulator& simulator) : simulator_(simulator) {}

  std::shared_ptr<Call> submit(Index order, bool blocks) {
    Configuration configuration;
    configuration.tile = 256;
    Blocking blocking(configuration);
    for (const Worker& worker : simulator_.workers())
      blocking.add(worker.device->info(), worker.budget);
    CallBuilder& builder = builders_.emplace_back(
        blocking, [this](TiledMatrix& tiled) { simulator_.scheduler().release(tiled); });
    const Product square = shape(order, order, order);
    ops::lower({.routine = Routine::trsm, .a = triangle_of(square.a, true), .b = square.c},
               builder);
    const std::shared_ptr<Call> call = builder.finish([](const Matrix&) {});
    call->blocks = blocks;
    simulator_.scheduler().submit(call);
    return call;
  }

 private:
  Simulator& simulator_;
  std::deque<CallBuilder> builders_;
};

}  // namespace

TEST_CASE("a small call does not wait for a large one of another thread") {
  for (const auto& [large_blocks, small_blocks] :
       {std::pair{true, true}, {true, false}, {false, true}}) {
    INFO("the large one blocks: ", large_blocks, ", the small one: ", small_blocks);
    Simulator simulator = simulator_of(std::array{device_of({1e12, 1e10})});
    Solves solves(simulator);
    const auto large = solves.submit(8192, large_blocks);
    simulator.run_until([&] { return large->flops_done > 0; });
    const auto small = solves.submit(512, small_blocks);
    simulator.run_until([&] { return small->done; });
    const double flops_meanwhile = large->flops_done;
    simulator.run_until([] { return false; });
    CHECK((small->done && large->done));
    CHECK(flops_meanwhile < 0.1 * large->flops_done);
  }
}

TEST_CASE("weights hold for each call, whatever the devices have done before") {
  MachineModel machine{device_of({1e11, 0}), {device_of({1e12, 1e10}), device_of({1e12, 1e10})}};
  machine.members.front().weight = 3;
  std::array<double, 3> flops{};
  Simulator simulator(machine, Type::f64, true,
                      [&](const Event& event) { flops.at(event.device) += event.flops; });
  Solves solves(simulator);
  simulator.scheduler().remove(1);
  solves.submit(4096, true);
  simulator.run_until([] { return false; });
  simulator.scheduler().restore(1);
  flops = {};
  solves.submit(4096, true);
  simulator.run_until([] { return false; });
  CHECK(flops[0] / flops[1] == doctest::Approx(3).epsilon(0.1));
}
