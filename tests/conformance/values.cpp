// Every target treats special scalars, non-finite entries and rounding as the BLAS does.
#include <doctest/doctest.h>

#include <algorithm>

#include "product.hpp"

namespace conformance {
namespace {

// Calls `test` with the problem in each of the fixture's types, borrowed and resident.
template <class Test>
void in_every_form(const Fixture& fixture, Problem problem, Test test) {
  for (const tessera_type type : fixture.types()) {
    for (const bool resident : {false, true}) {
      problem.type = type;
      problem.resident = resident;
      INFO(problem.text());
      Product product(problem);
      test(product);
    }
  }
}

}  // namespace

TEST_SUITE_BEGIN("gemm");

TEST_CASE("beta = 0 never reads C") {
  const Fixture fixture;
  in_every_form(fixture, {.m = 33, .n = 33, .k = 33, .trans_a = true}, [&](Product& product) {
    product.a.fill(1);
    product.b.fill(1);
    product.c.fill(NAN);
    expect_exact(fixture, product);
    CHECK(product.c.all_equal(33));
  });
  fixture.expect_work_on_target();
}

TEST_CASE("alpha = 0 never reads A or B, and k = 0 only scales C") {
  const Fixture fixture;
  for (const double beta : {2, 0}) {
    for (const Problem& problem : {Problem{.m = 9, .n = 8, .k = 7, .alpha = 0, .beta = beta},
                                   Problem{.m = 9, .n = 8, .k = 0, .beta = beta, .padding = 2}}) {
      in_every_form(fixture, problem, [&](Product& product) {
        product.a.fill(NAN);
        product.b.fill(NAN);
        product.c.fill(beta == 0 ? NAN : 3);
        expect_exact(fixture, product);
        CHECK(product.c.all_equal(beta == 0 ? 0 : 6));
      });
    }
  }
  const Report report = fixture.report();
  // A resident C is scaled on a device, so it goes there in the two products whose beta is not 0.
  std::int64_t bytes_of_c = 0;
  for (const tessera_type type : fixture.types()) bytes_of_c += 2 * 9 * 8 * size_of(type);
  CHECK(report.total(&Device::bytes_in) <= bytes_of_c);
  CHECK(report.total(&Device::failures) == 0);
}

TEST_CASE("smaller than any tile, on each device") {
  for (const Device& device : Fixture().report().used()) {
    const Fixture fixture({{"devices", device.id}});
    in_every_form(fixture, {.m = 4, .n = 5, .k = 6},
                  [&](Product& product) { expect_exact(fixture, product); });
    fixture.expect_work_on_every_target();
  }
}

TEST_CASE("padding is not ours") {
  const Fixture fixture;
  in_every_form(fixture, {.m = 5, .n = 4, .k = 3, .beta = 1, .padding = 2}, [&](Product& product) {
    REQUIRE(product.c.leading_dimension() == 7);
    expect_exact(fixture, product);
    CHECK(product.c.sentinels_intact());
  });
  fixture.expect_work_on_target();
}

TEST_CASE("precision is not lowered silently") {
  const Fixture fixture;
  const std::int64_t n = edge();
  for (const tessera_type type : fixture.types()) {
    // Neither fits the significand of the next type down: f16 and tf32, or f32.
    const double value = type == TESSERA_F32 ? 1024.5 : 1024 + 0x1p-40;
    Product product({.type = type, .m = n, .n = n, .k = n});
    product.a.fill(value);
    product.b.fill(0);
    for (std::int64_t i = 0; i < n; ++i) product.b.set(i, i, 1);
    product.run(fixture);
    CHECK(product.c.all_equal(value));
  }
  fixture.expect_work_on_target();
}

TEST_CASE("rounding stays within the bound of an inner product") {
  const Fixture fixture({{"split", "even"}});
  std::mt19937_64 random(7);
  const std::int64_t size = std::min<std::int64_t>(edge(), 60);
  // The short sum has a bound of a few units in the last place; the long one spans k blocks.
  for (const Problem& problem : {Problem{.m = size, .n = size - 1, .k = 3, .alpha = 0.75},
                                 Problem{.m = 9, .n = 7, .k = 7 * edge(), .beta = -1.25}}) {
    in_every_form(fixture, problem, [&](Product& product) {
      for (Operand* operand : {&product.a, &product.b, &product.c}) operand->fill_reals(random);
      product.run(fixture);
      CHECK(product.rounding_error() == std::string());
    });
  }
  fixture.expect_work_on_every_target();
}

TEST_CASE("Inf and NaN reach only the entries that depend on them") {
  for (const char* tile : {"", "12"}) {
    const Fixture fixture({{"tile", tile}, {"split", "even"}});
    in_every_form(fixture, {.m = 21, .n = 19, .k = 17, .beta = 1}, [&](Product& product) {
      // At the edges, where kernels pad with zeros or repeat the last row.
      product.a.set(20, 16, INFINITY);
      product.a.set(3, 0, NAN);
      product.b.set(16, 18, -INFINITY);
      product.b.set(5, 0, NAN);
      product.c.set(10, 10, INFINITY);
      expect_exact(fixture, product);
      CHECK(std::isnan(product.c(3, 7)));
      CHECK(std::isinf(product.c(10, 10)));
      CHECK(std::isfinite(product.c(19, 17)));
    });
    // Buffers that held them are used again, and must not pass them on.
    in_every_form(fixture, {.m = 18, .n = 17, .k = 15},
                  [&](Product& product) { expect_exact(fixture, product); });
    fixture.expect_work_on_target();
  }
}

TEST_SUITE_END();

}  // namespace conformance
