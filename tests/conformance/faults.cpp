// A device that fails in mid-product costs time and nothing else: beta is still applied once.
#include <doctest/doctest.h>

#include "layer/layer.hpp"
#include "product.hpp"
#include "trial.hpp"

namespace conformance {
namespace {

constexpr Problem tiny_product{.m = 8, .n = 8, .k = 8};

// Returns whether the product made as many calls of the kind, so that the fault took place.
template <class WarmUp, class Work>
bool survive(const std::string& kind, int nth, const Overrides& settings, WarmUp calibrate,
             Work work) {
  INFO("call ", nth, " of kind ", kind, " fails");
  const Fixture fixture(settings);
  // Calibration is over before the count starts, so the fault strikes the product itself.
  calibrate(fixture);
  layer::fail(kind, nth);
  work(fixture);
  const bool struck = layer::disarm();
  const std::int64_t failures = fixture.report().total(&Device::failures);
  // An allocation may be tried again, or elsewhere, without the device having failed.
  if (!struck || kind != "allocate") CHECK((failures > 0) == struck);
  work(fixture);
  return struck;
}

bool survive(const std::string& kind, int nth, const Overrides& settings, const Problem& problem) {
  return survive(
      kind, nth, settings, [](const Fixture& fixture) { expect_exact(fixture, tiny_product); },
      [&](const Fixture& fixture) { expect_exact(fixture, problem); });
}

void survive_each(const std::string& kind, const Problem& problem) {
  for (const char* devices : {"0:0", "0:0,0:1"}) {
    INFO("on ", std::string(devices));
    const Overrides settings{{"devices", devices}, {"split", "even"}, {"tile", "32"}};
    CHECK(survive(kind, 1, settings, problem));
    // Later ones strike in the middle of a k chain, and after some tiles of C have been committed.
    for (const int nth : {2, 7, 20}) survive(kind, nth, settings, problem);
  }
}

// One fault after another, ever later, until the call ends first. A count makes it a batch.
void survive_throughout(const std::string& kind, const Call& call, std::int64_t count = 0) {
  const auto calibrate = [&](const Fixture& fixture) {
    expect_right(fixture, {.routine = call.routine, .type = call.type, .m = 2, .n = 2, .k = 2});
  };
  const auto work = [&](const Fixture& fixture) {
    if (count == 0) return expect_right(fixture, call);
    Batch batch(call, count, Batching::strides);
    expect_right(fixture, batch);
  };
  int struck = 0;
  for (int nth = 1;; nth += 1 + nth / 4, ++struck) {
    // Alone, a device is replaced by the host. The budget cuts a batch into several tasks.
    const Overrides settings{{"devices", (struck + call.routine) % 2 == 0 ? "0:0" : "0:0,0:1"},
                             {"split", "even"},
                             {"tile", "16"},
                             {"device-memory", std::to_string(smallest_budget())}};
    INFO(text_of(settings));
    if (!survive(kind, nth, settings, calibrate, work)) break;
  }
  CHECK(struck >= (kind == "allocate" ? 1 : 2));
}

// A second run of work that was done would show in each: they work in place, or scale C.
void survive_in_level3(const std::string& kind) {
  survive_throughout(kind, {.routine = TESSERA_TRSM, .m = 50, .n = 36, .alpha = 2});
  survive_throughout(kind, {.routine = TESSERA_TRMM,
                            .type = TESSERA_C64,
                            .m = 20,
                            .n = 40,
                            .alpha = {1, 2},
                            .side = TESSERA_RIGHT});
  survive_throughout(kind, {.routine = TESSERA_SYRK, .n = 50, .k = 20, .beta = 3});
  survive_throughout(kind,
                     {.routine = TESSERA_HER2K, .type = TESSERA_C64, .n = 30, .k = 9, .beta = 3});
  survive_throughout(
      kind, {.type = TESSERA_F16, .m = 16, .n = 15, .k = 14, .beta = 3, .row_bias = true}, 60);
}

constexpr Problem update{.m = 96, .n = 90, .k = 80, .alpha = 2, .beta = 3, .padding = 1};

}  // namespace

TEST_SUITE_BEGIN("faults");

TEST_CASE("a kernel that is refused") { survive_each("kernel", update); }

TEST_CASE("a kernel that fails later") { survive_each("kernel-event", update); }

TEST_CASE("a kernel that fails in the engine's matrices") {
  Problem problem = update;
  problem.resident = true;
  for (const double beta : {0, 3}) {
    problem.beta = beta;
    CHECK(survive("kernel", 9, {{"devices", "0:0"}, {"tile", "32"}}, problem));
    CHECK(survive("kernel-event", 9, {{"devices", "0:0"}, {"tile", "32"}}, problem));
  }
}

TEST_CASE("a kernel that fails in a product split along k") {
  const Problem thin{.m = 1, .n = 1, .k = 3000, .beta = 3};
  for (const int nth : {1, 2}) CHECK(survive("kernel-event", nth, {{"split", "even"}}, thin));
}

TEST_CASE("an allocation that fails") { survive_each("allocate", update); }

TEST_CASE("a program that does not build") {
  const Fixture fixture({{"split", "even"}});
  layer::fail("build", 1);
  expect_exact(fixture, update);
  CHECK(layer::disarm());
  CHECK(fixture.report().offloaded == 1);
}

TEST_SUITE_END();

TEST_CASE("a transfer that fails" * doctest::test_suite("copy faults")) {
  for (const char* kind : {"write", "read", "read-event"}) survive_each(kind, update);
}

TEST_CASE("a fault at any point of a level-3 call" * doctest::test_suite("level3 faults")) {
  REQUIRE(!variable("CONFORMANCE_FAULT").empty());
  survive_in_level3(variable("CONFORMANCE_FAULT"));
}

TEST_CASE("a map that fails" * doctest::test_suite("strict faults")) {
  survive_each("map", update);
}

}  // namespace conformance
