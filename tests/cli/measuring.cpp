// The check of results, the proof from statistics and the verdicts, on made-up runs.
#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <vector>

#include "bench/implementation.hpp"
#include "commands/compare.hpp"

namespace {

using namespace tessera::cli;
using tessera::Type;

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
  return {{n, n, n}, steady(host, "host"), {steady(copy, "copy"), steady(svm, "svm")}, {}, {}};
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
    CHECK(problem.inspect(product<T>(problem, shape.m + 3).data(), shape.m + 3).fault == "");
  }
}

TEST_CASE("the check finds a small error in any one entry") {
  const Problem problem({Type::f32, {24, 20, 500}});
  std::vector<float> c = product<float>(problem, 24);
  for (float& entry : c) {
    const float right = entry;
    for (const float wrong : {right + 0.01F, NAN, INFINITY}) {
      entry = wrong;
      REQUIRE(problem.inspect(c.data(), 24).fault != "");
    }
    entry = right;
  }
}

TEST_CASE("the check finds f64 summed in f32, and a result that was never written") {
  const Problem problem({Type::f64, {30, 30, 30}});
  CHECK(problem.inspect(product<double, float>(problem, 30).data(), 30).fault != "");
  std::vector<double> c = product<double>(problem, 30);
  problem.reset(c.data(), 30);
  CHECK(problem.inspect(c.data(), 30).fault.find("nan") != std::string::npos);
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

TEST_CASE("a factorisation may use the host, but counts only if the device had a part") {
  const auto held = [](const std::vector<DeviceWork>& done) {
    Run run;
    run.work = done;
    hold_factorisation_to({{"0:0"}, "", ""}, run);
    return std::pair(run.failure.empty(), run.declined.empty());
  };
  CHECK(held({work("0:0", "svm", 9), work("host", "host", 1)}) == std::pair(true, true));
  CHECK(held({work("host", "host", 10)}) == std::pair(true, false));
  CHECK(held({work("0:1", "svm", 9), work("host", "host", 1)}) == std::pair(false, true));
}

TEST_CASE("inputs rounded to TF32 pass only under that precision, and a lost term never") {
  for (const Precision precision : {Precision::strict, Precision::compensated, Precision::tf32}) {
    BenchCall call{Type::f32, {20, 24, 600}};
    call.precision = precision;
    const Problem problem(call);
    const auto cut = [](float value) {
      return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xFFFFE000);
    };
    const auto inspect = [&](int terms) {
      std::vector<float> c(20 * 24);
      for (int at = 0; at < 20 * 24; ++at) {
        for (int p = 0; p < terms; ++p) {
          c[at] += cut(problem.a<float>()[at % 20 + p * 20]) *
                   cut(problem.b<float>()[p + at / 20 * 600]);
        }
      }
      return problem.inspect(c.data(), 20);
    };
    CHECK(inspect(600).fault.empty() == (precision == Precision::tf32));
    CHECK(inspect(599).fault != "");
    if (precision == Precision::tf32) CHECK(std::ilogb(inspect(600).error) == -11);
  }
}

TEST_CASE_TEMPLATE("the check of halves passes one rounding, but not sums in that type", T,
                   tessera::Half, tessera::BFloat16) {
  const Type type = std::is_same_v<T, tessera::Half> ? Type::f16 : Type::bf16;
  for (const Shape shape : {Shape{1, 1, 1}, Shape{300, 200, 1}, Shape{9, 7, 4000}}) {
    CAPTURE(shape.name());
    const Problem problem({type, shape});
    const auto fault = [&](bool narrow_sums) {
      std::vector<T> c(shape.m * shape.n);
      for (std::int64_t at = 0; at < shape.m * shape.n; ++at) {
        float sum = 0;
        for (std::int64_t p = 0; p < shape.k; ++p) {
          sum += static_cast<float>(problem.a<T>()[at % shape.m + p * shape.m]) *
                 static_cast<float>(problem.b<T>()[p + at / shape.m * shape.k]);
          if (narrow_sums) sum = static_cast<float>(T(sum));
        }
        c[at] = T(sum);
      }
      return problem.inspect(c.data(), shape.m).fault;
    };
    CHECK(fault(false) == "");
    if (shape.k > 1) CHECK(fault(true) != "");
  }
}

TEST_CASE("the check of a chain passes ten products, and neither fewer nor a changed entry") {
  for (const Shape shape : {Shape{1, 1, 1}, Shape{12, 9, 7}, Shape{5, 1, 40}, Shape{3, 40, 2}}) {
    CAPTURE(shape.name());
    const auto [m, n, k] = shape;
    const Problem problem({Type::f32, shape});
    const Check check = chain_check(problem.call(), problem.a<void>(), problem.b<void>());
    std::vector<float> d(problem.a<float>(), problem.a<float>() + m * k);
    for (int step = 0; step < chain_products; ++step) {
      const bool back = step % 2 == 1;
      if (!back) CHECK(check({d.data(), m, {}}).fault != "");
      std::vector<float> next(m * (back ? k : n));
      for (std::int64_t at = 0; at < k * n; ++at) {
        const auto [from, to] = back ? std::pair(at / k, at % k) : std::pair(at % k, at / k);
        const auto factor = static_cast<float>(chain_alpha(shape)) * problem.b<float>()[at];
        for (std::int64_t i = 0; i < m; ++i) next[i + to * m] += d[i + from * m] * factor;
      }
      d = next;
    }
    CHECK(check({d.data(), m, {}}).fault == "");
    for (const float wrong : {d[0] + 0.1F * std::ranges::max(d), NAN, INFINITY}) {
      d[0] = wrong;
      CHECK(check({d.data(), m, {}}).fault != "");
    }
  }
}

TEST_CASE("a chain is set against ten products on the host") {
  SizeComparison only = size(64, 1, 2, 2);
  only.chain = {steady(5, "copy"), steady(20, "svm"), chain_products};
  const Verdict chain = verdict_on({"0:0", "", {"0:0"}, Type::f32, {only}}, &SizeComparison::chain);
  CHECK(chain.text.ends_with("from size 64 with copy; at 64 it has 2.00 times the host's speed."));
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
      verdict({{{64, 64, 64}, steady(9, "host"), {steady(1, "host"), steady(3, "host")}, {}, {}}});
  CHECK(idle.faster == "");
  CHECK_FALSE(idle.copy_pays_from);
  CHECK(idle.text.ends_with("At 64 the engine left all the work to the host."));
}
