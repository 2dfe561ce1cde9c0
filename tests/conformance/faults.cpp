// A device that fails in mid-product costs time and nothing else: beta is still applied once.
#include <doctest/doctest.h>

#include "layer/layer.hpp"
#include "product.hpp"

namespace conformance {
namespace {

constexpr Problem warm_up{.m = 8, .n = 8, .k = 8};

// Returns whether the product made as many calls of the kind, so that the fault took place.
bool survive(const std::string& kind, int nth, const Overrides& settings, const Problem& problem) {
  INFO("call ", nth, " of kind ", kind, " fails");
  const Rig rig(settings);
  // Calibration is over before the count starts, so the fault strikes the product itself.
  expect_exact(rig, warm_up);
  layer::fail(kind, nth);
  expect_exact(rig, problem);
  const bool struck = layer::disarm();
  const std::int64_t failures = rig.report().total(&Device::failures);
  // An allocation may be tried again, or elsewhere, without the device having failed.
  if (!struck || kind != "allocate") CHECK((failures > 0) == struck);
  expect_exact(rig, problem);
  return struck;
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
  const Rig rig({{"split", "even"}});
  layer::fail("build", 1);
  expect_exact(rig, update);
  CHECK(layer::disarm());
  CHECK(rig.report().offloaded == 1);
}

TEST_SUITE_END();

TEST_CASE("a transfer that fails" * doctest::test_suite("copy faults")) {
  for (const char* kind : {"write", "read", "read-event"}) survive_each(kind, update);
}

TEST_CASE("a map that fails" * doctest::test_suite("strict faults")) {
  survive_each("map", update);
}

}  // namespace conformance
