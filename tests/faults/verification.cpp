// `verify` catches a result that a device has spoilt, and accuses no device that is right.
#include "workload.hpp"

namespace conformance {
namespace {

const Overrides verified{{"verify", "1"}};

// To the first number that a read brings, which is a sum that every routine keeps.
layer::Damage adding(tessera_type type, double error) {
  return [real = format_of(type).real, error](void* memory, std::size_t /*bytes*/) {
    store_element(real, memory, 0, load_element(real, memory) + error);
  };
}

// No command reads fine-grained SVM, or a resident result in SVM, so there a kernel is left out.
void corrupt_first(const Workload& workload) {
  if (variable("TESSERA_MEMORY") == "svm" &&
      (variable("CONFORMANCE_SVM") == "fine" || workload.resident)) {
    layer::corrupt("kernel", 1, layer::Spell::for_good);
  } else {
    layer::corrupt("read", 1, layer::Spell::once, adding(workload.call.type, 64));
  }
}

void expect_caught(const Fixture& fixture) {
  CHECK(layer::stop_corrupting());
  CHECK(device_of(fixture, "0:0").state == "wrong");
  CHECK(fixture.report().total(&Device::failures) == device_of(fixture, "0:0").failures);
  expect_warnings("0:0", 1, 1);
}

std::vector<Workload> every_routine(tessera_type type) {
  Workload batch = small_batch, chain = resident_chain;
  batch.call.type = chain.call.type = type;
  std::vector<Workload> workloads{batch, chain};
  Rng rng(type);
  for (const tessera_routine routine : routines) {
    if (is_narrow(type) && routine != TESSERA_GEMM) continue;
    Call call = random_call(rng, routine, type, 19, 18, 17);
    if (call.alpha == 0.0) call.alpha = 2;
    // An activation could hide the error.
    call.activation = TESSERA_IDENTITY;
    workloads.push_back({call});
  }
  for (const tessera_routine routine : {TESSERA_POTRF, TESSERA_GETRF}) {
    if (!is_narrow(type)) workloads.push_back({{.routine = routine, .type = type, .n = 40}});
  }
  return workloads;
}

// What an entry of A or B is, given a random one from -1 to 1.
struct Hazard {
  const char* name;
  std::function<Complex(Complex x, bool in_a, std::int64_t outer, std::int64_t inner)> entry;
};

std::vector<Hazard> hazards(tessera_type type) {
  const Format& format = format_of(type);
  const int top = format.max_exponent, bottom = format.min_exponent, digits = format.digits;
  const auto power = [](std::int64_t exponent) {
    return std::ldexp(1, static_cast<int>(exponent));
  };
  const auto spread = [=](std::int64_t index) { return power((index * 7 % 11 - 5) * top / 12); };
  const auto with = [](double odd) {
    return [=](Complex x, bool in_a, auto outer, auto inner) {
      return outer % 9 == 2 && inner == (in_a ? 3 : 11) ? Complex(outer < 9 ? odd : -odd) : x;
    };
  };
  return {
      {"plain", [](Complex x, bool, auto, auto) { return x; }},
      {"scaled rows and columns", [=](Complex x, bool, auto i, auto) { return x * spread(i); }},
      {"scaled terms", [=](Complex x, bool, auto, auto l) { return x * spread(l); }},
      {"scales that undo each other",
       [=](Complex x, bool in_a, auto, auto l) { return in_a ? x * spread(l) : x / spread(l); }},
      {"scaled entries", [=](Complex x, bool, auto i, auto l) { return x * spread(i * l + i); }},
      {"cancelling",
       [=](Complex x, bool in_a, auto, auto l) {
         return (in_a && l % 2 == 0 ? -1.7 : 1.7) + x * power(2 - digits);
       }},
      // Every rounding error has the same sign.
      {"constant", [](Complex, bool in_a, auto, auto) { return in_a ? 0.1 : 1.0 / 3; }},
      {"terms below half an ulp of the first",
       [=](Complex, bool in_a, auto, auto l) { return in_a && l > 0 ? 0.99 * power(-digits) : 1; }},
      {"zero", [](Complex x, bool in_a, auto, auto) { return in_a ? 0 : x; }},
      {"subnormal",
       [=](Complex x, bool in_a, auto, auto) { return in_a ? x * power(bottom - 4) : x; }},
      {"subnormal beside huge",
       [=](Complex x, bool in_a, auto, auto) {
         return x * power(in_a ? top - 2 : bottom - digits + 3);
       }},
      {"products that underflow",
       [=](Complex x, bool, auto, auto) { return x * power((bottom - digits) / 2 + 1); }},
      {"huge", [=](Complex x, bool, auto, auto) { return x * power(top / 2 - 3); }},
      {"sums that may overflow",
       [=](Complex x, bool, auto, auto) { return x * power(top / 2 - 1); }},
      {"products that overflow", [=](Complex x, bool, auto, auto) { return x * power(top - 2); }},
      {"NaN", with(NAN)},
      {"infinity", with(INFINITY)}};
}

void expect_no_alarm(const Fixture& fixture, const Call& call, const Hazard& hazard) {
  INFO(std::string(hazard.name), ": ", call.text());
  Trial trial(call);
  Rng rng(call.seed);
  for (Operand* x : {&trial.a, &trial.b}) {
    const bool in_a = x == &trial.a;
    const Dense random = random_reals(rng, call.type, x->rows(), x->columns());
    for (std::int64_t j = 0; j < x->columns(); ++j) {
      for (std::int64_t i = 0; i < x->rows(); ++i) {
        x->set(i, j, hazard.entry(random(i, j), in_a, in_a ? i : j, in_a ? j : i));
      }
    }
  }
  const std::int64_t tasks = device_of(fixture, "0:0").tasks;
  trial.run(fixture);
  const Device device = device_of(fixture, "0:0");
  CHECK(device.tasks > tasks);
  CHECK(device.state == "working");
  if (device.state != "working") fixture.engine().add_device("0:0");
}

}  // namespace

TEST_SUITE_BEGIN("verify");

TEST_CASE("a spoilt result is caught in every routine and type, and only with verify") {
  const Fixture trusting(tiny_tiles("0:0")), alone(tiny_tiles("0:0", verified));
  const Fixture paired(tiny_tiles("0:0,0:1", verified));
  layer::aim("0:0");
  std::uint64_t turn = 0;
  for (const tessera_type type : trusting.all_types()) {
    for (const Workload& workload : every_routine(type)) {
      INFO(workload.text());
      const Fixture& checking = ++turn % 3 == 0 ? paired : alone;
      // Other numbers each time, since a kernel that is left out leaves those of the last call.
      for (const Fixture* fixture : {&trusting, &checking}) {
        CHECK(perform(*fixture, workload.with_seed(1000 + turn)).error == std::string());
      }
      corrupt_first(workload);
      CHECK(perform(trusting, workload.with_seed(turn)).error != std::string());
      CHECK(layer::stop_corrupting());

      take_warnings();
      corrupt_first(workload);
      CHECK(perform(checking, workload.with_seed(turn)).error == std::string());
      expect_caught(checking);
      checking.engine().add_device("0:0");
    }
  }
  layer::aim("");
}

TEST_CASE("a kernel that is left out anywhere is caught") {
  const Fixture fixture(tiny_tiles("0:0", verified));
  for (const Workload& workload : four_routines()) {
    CHECK(perform(fixture, workload).error == std::string());
    int nth = 1;
    for (;; ++nth) {
      INFO(workload.text(), " without kernel ", nth);
      layer::corrupt("kernel", nth);
      CHECK(perform(fixture, workload.with_seed(nth + 1)).error == std::string());
      if (!layer::stop_corrupting()) break;
      fixture.engine().add_device("0:0");
    }
    CHECK(nth > 1);
  }
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("verify bounds");

TEST_CASE("no device touches a resident product after its check") {
  const Fixture fixture(tiny_tiles("0:0", verified));
  Workload chain = resident_chain;
  chain.call.type = TESSERA_F16;
  CHECK(perform(fixture, chain).error == std::string());
  auto device = device_of(fixture, "0:0");
  CHECK(device.tasks > 0);
  CHECK(device.kernels["elementwise"] == 0);
}

TEST_CASE("an error just above the bound is caught") {
  const Fixture fixture({{"devices", "0:0"}, {"verify", "1"}});
  const auto size = [](Complex x) { return std::abs(x.real()) + std::abs(x.imag()); };
  Rng rng;
  for (const tessera_type type : fixture.all_types()) {
    for (int round = 0; round < 12; ++round) {
      // One tile, in which the bound is that of the whole product.
      const std::int64_t m = rng.size(24), n = rng.size(24), k = rng.size(48);
      Trial trial({.type = type,
                   .m = m,
                   .n = n,
                   .k = k,
                   .alpha = round % 2 == 0 ? 1 : -4,
                   .result_type = scalar_type(type),
                   .seed = round + 1U},
                  true);
      expect_right(fixture, trial);
      const std::int64_t row = rng.between(0, m - 1), column = rng.between(0, n - 1);
      // The error is in a row that is far smaller than the others.
      for (std::int64_t l = 0; l < k; ++l) trial.a.set(row, l, trial.a.at(row, l) / 1024.0);
      std::vector<double> sizes(n);
      double row_sum = 0;
      for (std::int64_t j = 0; j < n; ++j) {
        for (std::int64_t l = 0; l < k; ++l) {
          sizes[j] += size(trial.call.alpha) * size(trial.a.at(row, l)) * size(trial.b.at(l, j));
        }
        row_sum += sizes[j];
      }
      // Halves count as at least the 16 terms of a matrix instruction.
      const double terms = std::max<std::int64_t>(k, is_narrow(type) ? 16 : 0);
      const double bound =
          unit_roundoff(scalar_type(type)) *
          std::max(16 * (1 + std::sqrt(terms / n)) * row_sum, 8 * (terms + 2) * sizes[column]);
      const std::int64_t index = (row + column * m) * (is_complex(type) ? 2 : 1);
      const double error = rng.toss() ? 1.1 * bound : -1.1 * bound;
      INFO("an error of ", error, " at ", row, ",", column);
      take_warnings();
      layer::corrupt("read", 1, layer::Spell::once, [&](void* memory, std::size_t bytes) {
        const tessera_type real = format_of(type).real;
        if (std::cmp_not_equal(bytes, m * n * size_of(scalar_type(type)))) return;
        store_element(real, memory, index, load_element(real, memory, index) + error);
      });
      expect_right(fixture, trial);
      expect_caught(fixture);
      fixture.engine().add_device("0:0");
    }
  }
}

TEST_CASE("NaN and infinity from a device are caught, also beside those in the inputs") {
  const Fixture fixture(tiny_tiles("0:0", verified));
  for (const double error : {NAN, INFINITY, 1.0F}) {
    Trial trial({.m = 15, .n = 14, .k = 13, .beta = 3}, true);
    trial.a.set(3, 2, NAN);
    trial.b.set(5, 4, INFINITY);
    expect_right(fixture, trial);
    take_warnings();
    layer::corrupt("read", 1, layer::Spell::once, adding(TESSERA_F32, error));
    expect_right(fixture, trial);
    expect_caught(fixture);
    fixture.engine().add_device("0:0");
  }
}

TEST_CASE("no false alarm") {
  const Fixture fixture({{"devices", "0:0"}, {"verify", "1"}, {"tile", "256"}});
  std::uint64_t seed = 0;
  for (const tessera_type type : fixture.all_types()) {
    for (const Hazard& hazard : hazards(type)) {
      expect_no_alarm(fixture, {.type = type, .m = 20, .n = 23, .k = 30, .seed = ++seed}, hazard);
      expect_no_alarm(
          fixture,
          {.type = type, .m = 5, .n = 3, .k = 1500, .alpha = -0.3, .beta = 1, .seed = ++seed},
          hazard);
      expect_no_alarm(fixture,
                      {.type = type, .m = 4, .n = 250, .k = 2, .alpha = 0x1p40, .seed = ++seed},
                      hazard);
      if (is_narrow(type)) continue;
      const tessera_routine other = TESSERA_GEMMT + static_cast<int>(seed / 3 % 7);
      expect_no_alarm(fixture, {.routine = other, .type = type, .m = 20, .n = 20, .k = 20}, hazard);
    }
  }
}

TEST_CASE("no false alarm in solves and factorisations of random numbers") {
  const Fixture fixture(tiny_tiles("0:0,0:1", verified));
  for (const tessera_type type : fixture.all_types()) {
    for (Workload workload : every_routine(type)) {
      INFO(workload.text());
      workload.rounds = true;
      CHECK(perform(fixture, workload).error == std::string());
    }
  }
  CHECK(fixture.report().total(&Device::failures) == 0);
  for (const char* id : {"0:0", "0:1"}) CHECK(device_of(fixture, id).tasks > 0);
}

TEST_SUITE_END();

}  // namespace conformance
