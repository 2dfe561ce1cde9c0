// The check of results, the proof from statistics and the verdicts, on made-up runs.
#include <doctest/doctest.h>

#include <cmath>
#include <vector>

#include "compare.hpp"
#include "measure/contender.hpp"

namespace {

using namespace tessera::cli;

// The plain sum in `Sum`, whose rounding is about the worst that a right kernel has.
template <class T, class Sum = T>
std::vector<T> product(const Problem& problem, std::int64_t leading_dimension) {
  const auto [m, n, k] = problem.call().shape;
  std::vector<T> c(leading_dimension * n, NAN);
  for (std::int64_t j = 0; j < n; ++j) {
    for (std::int64_t i = 0; i < m; ++i) {
      Sum sum = 0;
      for (std::int64_t p = 0; p < k; ++p) {
        sum += static_cast<Sum>(problem.a<T>()[i + p * m] * problem.b<T>()[p + j * k]);
      }
      c[i + j * leading_dimension] = sum;
    }
  }
  return c;
}

DeviceWork work(const char* id, const char* memory, double flops) {
  DeviceWork work;
  work.id = id;
  work.memory = memory;
  work.tasks = 1;
  work.flops = flops;
  return work;
}

Timing timing(const std::vector<double>& seconds, const char* memory = "copy") {
  Timing timing;
  for (const double time : seconds) {
    Run& run = timing.runs.emplace_back();
    run.seconds = time;
    run.work = {work(std::string(memory) == "host" ? "host" : "0:0", memory, 1)};
  }
  return timing;
}

Timing steady(double seconds, const char* memory) {
  return timing(std::vector<double>(9, seconds), memory);
}

SizeComparison size(std::int64_t n, double host, double copy, double svm) {
  return {{n, n, n}, steady(host, "host"), {steady(copy, "copy"), steady(svm, "svm")}, {}};
}

Verdict verdict(const std::vector<SizeComparison>& sizes) {
  return verdict_on({"0:0", "", {"0:0"}, Type::f32, sizes}, &SizeComparison::caller);
}

}  // namespace

TEST_CASE_TEMPLATE("the check passes rounding and padding", T, float, double) {
  for (const Shape shape : {Shape{1, 1, 1}, Shape{37, 29, 1}, Shape{65, 70, 63},
                            Shape{3, 2, 200000}, Shape{2, 100000, 2}, Shape{50000, 1, 3}}) {
    CAPTURE(shape.name());
    const Problem problem({sizeof(T) == 4 ? Type::f32 : Type::f64, shape});
    CHECK(problem.fault_in(product<T>(problem, shape.m + 3).data(), shape.m + 3) == "");
  }
}

TEST_CASE("the check finds a small error in any one entry") {
  const Problem problem({Type::f32, {24, 20, 500}});
  std::vector<float> c = product<float>(problem, 24);
  for (float& entry : c) {
    const float right = entry;
    for (const float wrong : {right + 0.01F, NAN, INFINITY}) {
      entry = wrong;
      REQUIRE(problem.fault_in(c.data(), 24) != "");
    }
    entry = right;
  }
}

TEST_CASE("the check finds f64 summed in f32, and a result that was never written") {
  const Problem problem({Type::f64, {30, 30, 30}});
  CHECK(problem.fault_in(product<double, float>(problem, 30).data(), 30) != "");
  std::vector<double> c = product<double>(problem, 30);
  problem.reset(c.data(), 30);
  CHECK(problem.fault_in(c.data(), 30).find("nan") != std::string::npos);
}

TEST_CASE("a run counts only if the statistics bear it out") {
  const auto held = [](const std::vector<DeviceWork>& done, const char* min_flops = "") {
    Run run;
    run.work = done;
    hold_to({{"0:0"}, "svm", min_flops}, 2000, run);
    return run;
  };
  CHECK(held({work("0:0", "svm", 2000)}).failure == "");
  CHECK(held({}).failure != "");
  CHECK(held({work("0:0", "svm", 1000)}).failure != "");
  CHECK(held({work("0:0", "copy", 2000)}).failure != "");
  CHECK(held({work("0:0", "svm", 1000), work("host", "host", 1000)}).failure != "");
  DeviceWork failing = work("0:0", "svm", 2000);
  failing.failures = 1;
  CHECK(held({failing}).failure != "");

  const Run kept = held({work("host", "host", 2000)}, "1e9");
  CHECK(kept.failure == "");
  CHECK(kept.declined != "");
}

TEST_CASE("a speedup pairs the rounds, so that a machine's drift cancels") {
  CHECK(speedup(timing({1, 10, 100}), timing({2, 20, 50})) == 2);
  CHECK(speedup(timing({1, 10, 100}), timing({8})) == 8);
}

TEST_CASE("a difference is clear only if it is both steady and large enough") {
  const Timing one = steady(1, "copy");
  CHECK(clearly_faster(one, steady(1.2, "copy")));
  CHECK_FALSE(clearly_faster(steady(1.2, "copy"), one));
  CHECK_FALSE(clearly_faster(one, steady(1.02, "copy")));
  CHECK(clearly_faster(one, timing({1.3, 1.3, 0.5, 1.3, 1.3, 1.3, 1.3, 1.3, 1.3})));
  CHECK_FALSE(clearly_faster(one, timing({1.3, 0.9, 0.8, 1.3, 1.3, 0.9, 1.3, 1.3, 1.3})));
  CHECK_FALSE(clearly_faster(one, timing({1.3, 1.3})));
  CHECK(clearly_faster(one, timing({3, 3})));
}

TEST_CASE("offloading pays from the size after which it always wins") {
  const Verdict gpu = verdict(
      {size(64, 1, 0.5, 3), size(128, 1, 2, 2), size(256, 1, 0.8, 1), size(512, 1, 0.4, 0.2)});
  CHECK(gpu.copy_pays_from == Shape{256, 256, 256});
  CHECK(gpu.svm_pays_from == Shape{512, 512, 512});
  CHECK(gpu.faster == "svm");
  CHECK(gpu.text ==
        "SVM is faster at 512 (2.00x). Copy is faster at 64 (6.00x), 256 (1.25x). There is no "
        "clear difference at 128. Offloading pays from size 256 with copy and 512 with SVM; at 512 "
        "it has 5.00 times the host's speed.");

  const Verdict cpu = verdict({size(64, 1, 0.5, 0.5), size(128, 1, 1.25, 1.26)});
  CHECK_FALSE(cpu.copy_pays_from);
  CHECK(cpu.text ==
        "There is no clear difference between copy and SVM. Offloading does not pay; at "
        "128 it has 0.800 times the host's speed.");
}

TEST_CASE("work that stayed on the host says nothing about the modes or offloading") {
  const Verdict idle =
      verdict({{{64, 64, 64}, steady(9, "host"), {steady(1, "host"), steady(3, "host")}, {}}});
  CHECK(idle.faster == "");
  CHECK_FALSE(idle.copy_pays_from);
  CHECK(idle.text.ends_with("At 64 the engine left all the work to the host."));
}
