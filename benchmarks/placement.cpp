// Runs the planner and the scheduler on many simulated machines: placement [MACHINES]
#include <fmt/core.h>

#include <cstdlib>

#include "core/clock.hpp"
#include "tests/sim/survey.hpp"

using namespace tessera;
using namespace tessera::sim;

namespace {

void summarise(const char* name, std::vector<double> ratios, double limit) {
  if (ratios.empty()) return;
  std::ranges::sort(ratios);
  fmt::print("{:44} {:5} machines  median {:.3f}  worst {:.3f}  above {:.2f}: {}\n", name,
             ratios.size(), ratios[ratios.size() / 2], ratios.back(), limit,
             std::ranges::count_if(ratios, [&](double ratio) { return ratio > limit; }));
}

void survey(std::uint64_t machines) {
  std::vector<double> usual;
  std::vector<double> ridge_point;
  std::vector<double> fewer;
  for (std::uint64_t seed = 0; seed < machines; ++seed) {
    const Verdict verdict = judge(seed);
    (verdict.at_the_ridge_point ? ridge_point : usual).push_back(verdict.over_best);
    fewer.push_back(verdict.over_fewer);
  }
  summarise("over the best partition", usual, 1.10);
  summarise("over the best partition, at the ridge point", ridge_point, 1.10);
  summarise("over the same with one device fewer", fewer, 1.02);
}

void growth() {
  const std::vector<DeviceModel> devices = machine_of(std::vector<Gpu>(4, {1e13, 8e9}));
  for (const Index n : {16384, 32768, 65536, 131072, 262144}) {
    const double start = now();
    const Index tasks = simulate(devices, shape(n, n, n), 2048).tasks;
    fmt::print("n = {:6}: {:7} tasks, {:.2f} us each to plan and schedule\n", n, tasks,
               (now() - start) * 1e6 / static_cast<double>(tasks));
  }
}

void planning() {
  for (const auto& [count, n] :
       {std::pair<std::size_t, Index>{1, 512}, {2, 512}, {2, 4096}, {8, 4096}, {8, 32768}}) {
    constexpr int repeats = 20;
    const Simulator simulator = simulator_of(machine_of(std::vector<Gpu>(count, {1e13, 8e9})));
    const std::vector<Worker> workers = simulator.workers();
    const double start = now();
    for (int repeat = 0; repeat < repeats; ++repeat)
      plan_by_speed(shape(n, n, n), workers, std::nullopt);
    fmt::print("{} devices, n = {:5}: {:.0f} us to plan\n", count, n,
               (now() - start) * 1e6 / repeats);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  survey(argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 500);
  growth();
  planning();
} catch (const std::exception& error) {
  (void)std::fputs(error.what(), stderr);
  return 1;
}
