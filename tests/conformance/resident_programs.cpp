// Random programs on resident matrices: alone, under threads, in little memory, and with faults.
#include <doctest/doctest.h>

#include <thread>

#include "layer/layer.hpp"
#include "program.hpp"

namespace conformance {
namespace {

int programs() { return std::stoi(variable("CONFORMANCE_PROGRAMS", "6")); }

std::vector<std::int64_t> random_sizes(Rng& rng, std::int64_t most) {
  return {rng.between(most / 2, most), rng.size(most)};
}

}  // namespace

TEST_SUITE_BEGIN("resident");

TEST_CASE("random programs") {
  Rng rng;
  for (int index = 0; index < programs(); ++index) {
    // The smallest budget has tiles of 8, and a few matrices of the second size fill it.
    const std::int64_t most = std::array<std::int64_t, 3>{12, 50, edge() / 2}[index % 3];
    const Overrides settings{
        {"tile", std::to_string(rng.between(most / 4, most / 2))},
        {"split", rng.toss() ? "even" : "auto"},
        {"device-memory", index % 3 == 1 ? std::to_string(smallest_budget()) : ""}};
    INFO("program ", index, " with ", text_of(settings));
    const Fixture fixture(settings);
    const auto types = fixture.all_types();
    Program program(fixture, index, {types[index % types.size()], rng.one_of(types)},
                    random_sizes(rng, most));
    CHECK(program.run(3) == std::string());
    fixture.expect_work_on_target();
    if (index % 3 != 1) continue;
    for (const Device& device : fixture.report().devices)
      CHECK(device.peak_bytes <= smallest_budget());
  }
}

TEST_CASE("programs on several threads, which share an input") {
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  Rng rng;
  const Dense values = random_integers(rng, TESSERA_F32, 19, 19);
  const auto shared =
      std::make_shared<Modelled>(Modelled{ResidentMatrix(fixture, TESSERA_F32, values), values});
  std::vector<Program> each;
  for (const std::int64_t size : {19, 7, 8, 17}) {
    each.emplace_back(fixture, size, std::vector<tessera_type>{TESSERA_F32},
                      std::vector<std::int64_t>{19, size})
        .share(shared);
  }
  std::vector<std::string> errors(each.size());
  {
    std::vector<std::jthread> threads(each.size());
    for (std::size_t at = 0; at < each.size(); ++at) {
      threads[at] = std::jthread([&, at] { errors[at] = each[at].run(2); });
    }
  }
  for (const std::string& error : errors) CHECK(error == std::string());
  CHECK(difference(shared->matrix.read(), values) == std::string());
  fixture.expect_work_on_target();
}

TEST_SUITE_END();

TEST_CASE("one short program" * doctest::test_suite("resident brief")) {
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  CHECK(Program(fixture, 0, {TESSERA_F32}, {11, 5}).run(edge() < 32 ? 1 : 2) == std::string());
  fixture.expect_work_on_every_target();
}

TEST_CASE("tiles travel between vendors" * doctest::test_suite("resident vendors")) {
  for (const char* memory : {"copy", "svm"}) {
    const Fixture fixture(
        {{"devices", "opencl"}, {"tile", "16"}, {"split", "even"}, {"memory", memory}});
    REQUIRE(fixture.report().platform_errors.size() > 1);
    // Those without f64 must stay out of that work, wherever the matrices are placed.
    CHECK(Program(fixture, 0, {TESSERA_F32, TESSERA_F64}, {40, 23}).run(5) == std::string());
    fixture.expect_work_on_every_target();
  }
}

TEST_CASE("every call on matrices above the largest allocation" *
          doctest::test_suite("largest allocation")) {
  const std::int64_t limit = std::stoll(variable("TEST_LAYER_MAX_ALLOCATION"));
  const auto n = static_cast<std::int64_t>(std::sqrt(limit / 4.0)) + 9;
  const Fixture fixture({{"split", "even"}});
  for (const tessera_type type : {TESSERA_F32, TESSERA_C128}) {
    CHECK(Program(fixture, type, {type}, {n}).run(2) == std::string());
  }
  fixture.expect_work_on_every_target();
}

TEST_CASE("a fault at any point of a program" * doctest::test_suite("resident faults")) {
  const std::string kind = variable("CONFORMANCE_FAULT");
  REQUIRE(!kind.empty());
  int struck = 0;
  for (int nth = 1;; nth += 1 + nth / 2, ++struck) {
    const Overrides settings{{"devices", struck % 2 == 0 ? "0:0" : "0:0,0:1"},
                             {"tile", "8"},
                             {"split", "even"},
                             {"log", "off"}};
    INFO("call ", nth, " of kind ", kind, " fails, with ", text_of(settings));
    const Fixture fixture(settings);
    Program program(fixture, nth, {TESSERA_F32}, {20, 9});
    if (fixture.opencl_devices().size() == 1) program.leave_out_kernels();
    layer::fail(kind, nth);
    const std::string error = program.run(1);
    const bool happened = layer::disarm();
    CHECK(error == std::string());
    if (!happened) break;
  }
  CHECK(struck > 3);
}

TEST_CASE("tiles that cannot be fetched are made again, or reported as lost" *
          doctest::test_suite("resident copy traffic")) {
  for (const bool input_remains : {true, false}) {
    const Fixture fixture({{"devices", "0:0"}, {"tile", "8"}, {"log", "off"}});
    const ResidentMatrix a(fixture, TESSERA_F32, constant(20, 20, 1)),
        b(fixture, TESSERA_F32, 20, 20), c(fixture, TESSERA_F32, 20, 20);
    start_product(fixture, a, a, b);
    start_product(fixture, b, b, c).wait();
    if (!input_remains) a.write(constant(20, 20, 2));
    layer::fail("read", 1, layer::Spell::for_good);
    if (!input_remains) {
      void* data = nullptr;
      std::int64_t stride = 0;
      CHECK(message_of(tessera_matrix_map(c, TESSERA_READ, &data, &stride),
                       TESSERA_DEVICE_FAILED) == doctest::Contains("lost"));
      start(tessera_matrix_fill, fixture, scalar(8000), c);
    }
    CHECK(difference(c.read(), constant(20, 20, 8000)) == std::string());
    CHECK(layer::disarm());
  }
}

}  // namespace conformance
