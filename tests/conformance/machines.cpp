// Which devices take part. Each case needs the platforms that test_machines.py sets up for it.
#include <doctest/doctest.h>

#include "faults/workload.hpp"
#include "layer/layer.hpp"
#include "product.hpp"

namespace conformance {
namespace {

constexpr const char* pocl = "Portable";
constexpr const char* oclgrind = "Oclgrind";
constexpr const char* rusticl = "rusticl";
constexpr Problem cube{.m = 65, .n = 65, .k = 65, .beta = 2};

std::string used_ids(const Fixture& fixture) {
  std::string ids;
  for (const Device& device : fixture.report().used()) ids += (ids.empty() ? "" : " ") + device.id;
  return ids;
}

void expect_refusal(const Overrides& settings, const char* mention) {
  try {
    const Fixture fixture(settings);
    FAIL("the engine was made");
  } catch (const tessera::Error& error) {
    CHECK(error.status() == TESSERA_INVALID_SETTING);
    CHECK(error.what() == doctest::Contains(mention));
  }
}

}  // namespace

TEST_SUITE_BEGIN("three platforms");

TEST_CASE("one product is split over PoCL, Oclgrind and rusticl") {
  const Fixture fixture({{"devices", "opencl"}, {"split", "even"}});
  expect_exact(fixture, cube);
  fixture.expect_work_on_every_target();
  const Report report = fixture.report();
  CHECK(report.platform_errors == std::vector<std::string>(3));
  CHECK(report.calls == 1);
  CHECK(report.total(&Device::flops) == 2.0 * 65 * 65 * 65);
  for (const char* platform : {pocl, oclgrind, rusticl}) CHECK(report.on(platform).flops > 0);

  // Calibration launches kernels too, so the layer is asked about a second call.
  layer::take_traffic();
  expect_exact(fixture, cube);
  CHECK(layer::take_traffic().launches.size() == 3);
}

TEST_CASE("the host takes its share beside them, also along k") {
  const Fixture fixture({{"devices", "all"}, {"split", "even"}});
  expect_exact(fixture, {.m = 1, .n = 1, .k = 2001, .alpha = 2, .beta = 3});
  CHECK(fixture.report().used().size() == 4);
  fixture.expect_work_on_every_target();
  expect_exact(fixture, cube);
  fixture.expect_work_on_every_target();
}

TEST_CASE("f64 leaves out the device that lacks it") {
  const Fixture fixture({{"devices", "opencl"}, {"split", "even"}});
  Product product({.type = TESSERA_F64, .m = 48, .n = 48, .k = 20});
  product.a.fill(1 + 0x1p-30);
  expect_exact(fixture, product);
  fixture.expect_work_on_target();
  const Report report = fixture.report();
  CHECK_FALSE(report.on(rusticl).fp64);
  CHECK(report.on(rusticl).tasks == 0);
  CHECK(report.on(pocl).tasks > 0);
  CHECK(report.on(oclgrind).tasks > 0);
}

TEST_CASE("f64 falls to the host when no chosen device has it") {
  const Fixture fixture({{"devices", Fixture().report().on(rusticl).id}});
  Product product({.type = TESSERA_F64, .m = 20, .n = 20, .k = 20});
  product.a.fill(1 + 0x1p-30);
  expect_exact(fixture, product);
  CHECK(fixture.report().offloaded == 0);
  CHECK(fixture.report().total(&Device::failures) == 0);
}

TEST_CASE("with svm, a device that has none copies and says so") {
  const Fixture fixture({{"devices", "opencl"}, {"split", "even"}, {"memory", "svm"}});
  Problem resident = cube;
  resident.resident = true;
  expect_exact(fixture, cube);
  expect_exact(fixture, resident);
  fixture.expect_work_on_every_target();
  const Report report = fixture.report();
  CHECK(report.on(pocl).memory == "svm");
  for (const char* platform : {oclgrind, rusticl}) {
    CHECK(report.on(platform).memory == "copy");
    CHECK(report.on(platform).svm == "none");
  }
}

TEST_CASE("svm is an error when no chosen device has it") {
  const Report report = Fixture().report();
  const std::string both = report.on(oclgrind).id + "," + report.on(rusticl).id;
  expect_refusal({{"devices", both}, {"memory", "svm"}}, "SVM");
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("machines");

TEST_CASE("SVM on two platforms") {
  const Fixture fixture({{"devices", "opencl"}, {"split", "even"}, {"memory", "svm"}});
  Problem problem = cube;
  for (const bool resident : {false, true}) {
    for (const double beta : {0, 2}) {
      problem.resident = resident;
      problem.beta = beta;
      expect_exact(fixture, problem);
    }
  }
  fixture.expect_work_on_every_target();
  const Report report = fixture.report();
  const bool strict = variable("TEST_LAYER_STRICT_SVM") == "1";
  CHECK(report.platform_errors.size() == 2);
  CHECK(report.on(pocl).svm == (strict ? "coarse" : "fine"));
  CHECK(report.on("Intel").svm == (strict ? "coarse" : "system"));
}

TEST_CASE("no OpenCL at all") {
  for (const char* min_flops : {"", "0"}) {
    const Fixture fixture({{"min-flops", min_flops}});
    expect_exact(fixture, cube);
    expect_exact(fixture, {.m = 1200, .n = 1200, .k = 1200, .resident = true});
    for (const Workload& workload : four_routines())
      CHECK(perform(fixture, workload).error == std::string());
    CHECK(fixture.report().platform_errors.empty());
    CHECK(used_ids(fixture) == "host");
    CHECK(fixture.report().offloaded == 0);
  }
  expect_refusal({{"devices", "opencl"}}, "opencl");
}

TEST_CASE("one broken platform") {
  const Fixture fixture({{"devices", "opencl"}, {"split", "even"}});
  expect_exact(fixture, cube);
  fixture.expect_work_on_every_target();
  const Report report = fixture.report();
  REQUIRE(report.platform_errors.size() == 3);
  CHECK(!report.platform_errors[0].empty());
  CHECK(used_ids(fixture) == "1:0 2:0");
}

TEST_CASE("by default a CPU device stays out") {
  const Fixture fixture;
  expect_exact(fixture, cube);
  fixture.expect_work_on_every_target();
  CHECK(used_ids(fixture) == "host");
  CHECK(!fixture.report().on(pocl).reason.empty());
}

TEST_CASE("by default the host and the GPUs work") {
  const Fixture fixture({{"split", "even"}});
  expect_exact(fixture, cube);
  fixture.expect_work_on_every_target();
  CHECK(used_ids(fixture) == "host 0:0 0:2");
  CHECK(used_ids(Fixture({{"devices", "gpu"}})) == "0:0 0:2");
  CHECK(used_ids(Fixture({{"devices", "cpu"}})) == "0:1");
}

TEST_CASE("a GPU seen through two platforms is used once, unless both are named") {
  const Fixture fixture({{"split", "even"}});
  expect_exact(fixture, cube);
  fixture.expect_work_on_every_target();
  const Report report = fixture.report();
  REQUIRE(report.devices.size() == 3);
  CHECK(report.used().size() == 2);
  for (const Device& device : report.devices) {
    if (device.id != "host") CHECK(device.kind == "gpu");
    CHECK(device.reason.empty() == device.used);
  }
  CHECK(used_ids(Fixture({{"devices", "0:0,1:0"}})) == "0:0 1:0");
}

TEST_CASE("a small call does not start OpenCL") {
  const Fixture fixture({{"min-flops", ""}});
  expect_exact(fixture, {.m = 8, .n = 8, .k = 8});
  CHECK(layer::live_handles().empty());
  // There is a GPU that it could have used, and the layer does see an engine that uses it.
  CHECK(used_ids(fixture) == "host 0:0");
  CHECK(fixture.report().offloaded == 0);
  expect_exact(Fixture({{"devices", "gpu"}}), cube);
  CHECK(!layer::live_handles().empty());
}

TEST_SUITE_END();

}  // namespace conformance
