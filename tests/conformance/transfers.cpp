// What really crosses to a device, as the layer sees it, beside what the statistics claim.
#include <doctest/doctest.h>

#include <algorithm>

#include "layer/layer.hpp"
#include "product.hpp"

namespace conformance {
namespace {

struct Observation {
  layer::Traffic seen;
  std::int64_t bytes_in, bytes_out, tasks;
};

// Runs the product twice and reports on the second run, which has no calibration in it.
Observation observe(const Fixture& fixture, Product& product) {
  expect_exact(fixture, product);
  const Report before = fixture.report();
  layer::take_traffic();
  expect_exact(fixture, product);
  layer::Traffic seen = layer::take_traffic();
  const Report after = fixture.report();
  fixture.expect_work_on_every_target();
  REQUIRE(seen.launches.size() == after.used().size());
  const auto growth = [&](auto field) { return after.total(field) - before.total(field); };
  return {std::move(seen), growth(&Device::bytes_in), growth(&Device::bytes_out),
          growth(&Device::tasks)};
}

// Tiles of 96 are whole panels for the packed family, which would otherwise pad them.
constexpr Problem tiled{.m = 384, .n = 288, .k = 192, .beta = 1, .padding = 5};
constexpr std::int64_t input_bytes = (tiled.m + tiled.n) * tiled.k * 4;
constexpr std::int64_t result_bytes = tiled.m * tiled.n * 4;

}  // namespace

TEST_SUITE_BEGIN("copy traffic");

TEST_CASE("the statistics count the bytes that the driver was given") {
  for (const std::string& budget : {std::string(), std::to_string(smallest_budget())}) {
    const Fixture fixture({{"split", "even"}, {"device-memory", budget}});
    Product product({.m = 401, .n = 377, .k = 203, .beta = 1, .trans_b = true, .padding = 3});
    const Observation run = observe(fixture, product);
    CHECK(run.bytes_in == run.seen.bytes_written);
    CHECK(run.bytes_out == run.seen.bytes_read);
    CHECK(run.bytes_in >= (401 + 377) * 203 * 4);
    CHECK(run.bytes_out >= 401 * 377 * 4);
    CHECK(run.seen.bytes_svm_copied == 0);
  }
}

TEST_CASE("while memory lasts, A and B go up once and C comes down once") {
  const Fixture fixture({{"devices", "0:0"}, {"tile", "96"}});
  Product product(tiled);
  const Observation run = observe(fixture, product);
  CHECK(run.tasks >= 4 * 3 * 2);
  CHECK(run.seen.bytes_written >= input_bytes);
  // Less than the smallest operand again, whatever the width of the device's panels.
  CHECK(run.seen.bytes_written < input_bytes + input_bytes / 8);
  CHECK(run.seen.bytes_read == result_bytes);
}

TEST_CASE("uploads, kernels and downloads each have a queue of their own on every device") {
  const Fixture fixture({{"split", "even"}, {"tile", "96"}});
  Product product(tiled);
  Observation run = observe(fixture, product);
  std::set<const void*> all;
  for (const char* kind : {"write", "kernel", "read"}) {
    CAPTURE(std::string(kind));
    CHECK(run.seen.queues[kind].size() == run.seen.launches.size());
    all.merge(run.seen.queues[kind]);
  }
  CHECK(all.size() == 3 * run.seen.launches.size());
}

TEST_SUITE_END();

TEST_CASE("the engine's matrices are not copied" * doctest::test_suite("svm traffic")) {
  const Fixture fixture({{"devices", "0:0"}, {"tile", "96"}});
  for (const double beta : {0, 1}) {
    Problem problem = tiled;
    problem.resident = true;
    problem.beta = beta;
    Product product(problem);
    const Observation run = observe(fixture, product);
    CHECK(run.bytes_in == 0);
    CHECK(run.seen.bytes_written == 0);
    // A device may overwrite C only if a failure can lose nothing by it.
    if (beta == 0) CHECK(run.bytes_out + run.seen.bytes_read + run.seen.bytes_svm_copied == 0);
    const std::string level = fixture.report().used().front().svm;
    CHECK((run.seen.bytes_mapped > 0) == (level == "coarse"));
    if (level != "system") CHECK(run.seen.foreign_pointers.empty());
  }
}

TEST_CASE("only system SVM gives kernels the caller's pointers, and then no input is copied" *
          doctest::test_suite("svm traffic")) {
  const Fixture fixture({{"devices", "0:0"}, {"tile", "96"}});
  Product product(tiled);
  const Observation run = observe(fixture, product);
  const auto reaches = [&](const Operand& operand) {
    return std::ranges::any_of(run.seen.foreign_pointers,
                               [&](const void* pointer) { return operand.holds(pointer); });
  };
  // CLBlast takes only buffer objects, so its inputs are copied, and the statistics must say so.
  const bool system =
      fixture.report().used().front().svm == "system" && variable("TESSERA_KERNEL") != "clblast";
  CHECK(reaches(product.a) == system);
  CHECK(reaches(product.b) == system);
  CHECK_FALSE(reaches(product.c));
  if (system) {
    CHECK(run.bytes_in == 0);
    CHECK(run.seen.bytes_written + run.seen.bytes_svm_copied + run.seen.bytes_mapped == 0);
  } else {
    CHECK(run.bytes_in >= input_bytes);
  }
}

TEST_CASE("an engine gives back every handle" * doctest::test_suite("handles")) {
  const auto work = [] {
    const Fixture fixture(
        {{"split", "even"}, {"device-memory", std::to_string(smallest_budget())}});
    expect_exact(fixture, tiled);
    expect_exact(fixture, {.m = 50, .n = 40, .k = 30, .resident = true});
    fixture.expect_work_on_every_target();
    CHECK(layer::live_handles().at("queue") > 0);
  };
  // The first engine may compile and calibrate; the second finds the caches.
  for (int engine = 0; engine < 2; ++engine) {
    work();
    for (const auto& [kind, count] : layer::live_handles()) {
      const std::string what = kind;
      CHECK_MESSAGE(count == 0, what);
    }
  }
}

}  // namespace conformance
