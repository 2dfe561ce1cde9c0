// Where tiles are, what crosses the link as the layer counts it, and the memory that it all takes.
#include <doctest/doctest.h>
#include <malloc.h>

#include <fstream>

#include "factors.hpp"
#include "layer/layer.hpp"
#include "product.hpp"
#include "resident_matrix.hpp"

namespace conformance {
namespace {

std::int64_t bytes_moved(const layer::Traffic& seen) {
  return seen.bytes_written + seen.bytes_read + seen.bytes_svm_copied;
}

// Ten products, each of the last result and a new input. Returns the traffic of the second run,
// which has no calibration in it.
layer::Traffic chain_traffic(const Fixture& fixture, std::int64_t n) {
  Rng rng;
  for (int run = 0; run < 2; ++run) {
    layer::take_traffic();
    Dense expected = random_integers(rng, TESSERA_F64, n, n);
    ResidentMatrix x(fixture, TESSERA_F64, expected);
    for (int link = 0; link < 10; ++link) {
      Dense weights(n, n);
      for (std::int64_t term = 0; term < 3 * n; ++term)
        weights(rng.between(0, n - 1), term % n) = rng.toss() ? 1 : -1;
      expected = expected * weights;
      ResidentMatrix next(fixture, TESSERA_F64, n, n, rng.layout());
      start_product(fixture, x, ResidentMatrix(fixture, TESSERA_F64, weights, rng.layout()), next);
      x = std::move(next);
    }
    CHECK(difference(x.read(), expected) == std::string());
  }
  fixture.expect_work_on_every_target();
  return layer::take_traffic();
}

Fixture quarter_fixture(std::int64_t matrix_bytes, const char* devices) {
  return {
      {"devices", devices}, {"split", "even"}, {"device-memory", std::to_string(matrix_bytes / 4)}};
}

void expect_within_quarter(const Fixture& fixture, std::int64_t matrix_bytes) {
  fixture.expect_work_on_every_target();
  for (const Device& device : fixture.report().used()) {
    if (device.memory == "copy") CHECK(device.peak_bytes > 0);
    CHECK(device.peak_bytes <= matrix_bytes / 4);
  }
}

// The most that the process grows, in bytes, while `work` runs.
template <class Work>
std::int64_t growth_during(Work work) {
  malloc_trim(0);
  REQUIRE((std::ofstream("/proc/self/clear_refs") << "5" << std::flush).good());  // resets VmHWM
  const std::int64_t before = process_status("VmRSS");
  work();
  return (process_status("VmHWM") - before) * 1024;
}

}  // namespace

TEST_SUITE_BEGIN("resident copy traffic");

TEST_CASE("a chain uploads each input once and downloads only the result") {
  for (const char* tile : {"", "64"}) {
    const Fixture fixture({{"devices", "0:0"}, {"tile", tile}});
    const layer::Traffic seen = chain_traffic(fixture, 150);
    CHECK(seen.bytes_written == 11 * 150 * 150 * 8);
    CHECK(seen.bytes_read == 150 * 150 * 8);
    CHECK(seen.bytes_svm_copied == 0);
  }
}

TEST_CASE("element-wise calls keep a chain on the device") {
  const Fixture fixture({{"devices", "0:0"}, {"tile", "32"}});
  const ResidentMatrix a(fixture, TESSERA_F32, 70, 50), b(fixture, TESSERA_F16, 50, 70),
      sums(fixture, TESSERA_F32, 50, 1), norm(fixture, TESSERA_F32, 1, 1);
  for (int run = 0; run < 2; ++run) {
    layer::take_traffic();
    start(tessera_matrix_fill, fixture, scalar(2), a);
    start(tessera_matrix_hadamard, fixture, scalar(1), a, a, a);
    start(tessera_matrix_add, fixture, scalar(1), a, scalar(-3), a, a);
    start(tessera_matrix_copy, fixture, TESSERA_TRANSPOSE, a, b);
    start(tessera_matrix_row_sums, fixture, b, sums);
    start(tessera_matrix_norm, fixture, TESSERA_NORM_ONE, sums, norm);
    CHECK(norm.read()(0, 0).real() == 8 * 70 * 50);
  }
  CHECK(bytes_moved(layer::take_traffic()) == 4);
  fixture.expect_work_on_every_target();
}

TEST_CASE("a map moves only what it must") {
  const Fixture fixture({{"devices", "0:0"}, {"tile", "32"}});
  constexpr std::int64_t bytes = 70 * 70 * 4;
  const ResidentMatrix a(fixture, TESSERA_F32, constant(70, 70, 1)),
      c(fixture, TESSERA_F32, 70, 70);
  const auto moved_by = [&](auto work) {
    require_ok(tessera_engine_wait(fixture.handle()));
    layer::take_traffic();
    work();
    require_ok(tessera_engine_wait(fixture.handle()));
    return bytes_moved(layer::take_traffic());
  };
  const auto product = [&] { start_product(fixture, a, a, c); };
  product();
  CHECK(moved_by([&] { return a.read(); }) == 0);
  CHECK(moved_by([&] { return c.read(); }) == bytes);
  CHECK(moved_by([&] { return c.read(); }) == 0);
  CHECK(moved_by(product) == 0);
  CHECK(moved_by([&] { c.write(Dense(70, 70)); }) == 0);
  CHECK(moved_by([&] { a.change(0, 0, 2); }) == 0);
  CHECK(moved_by([&] { start(tessera_matrix_prefetch, fixture, a, nullptr); }) == bytes);
  CHECK(moved_by(product) == 0);
  CHECK(moved_by([&] { start(tessera_matrix_prefetch, fixture, c, "host"); }) == bytes);
  CHECK(moved_by([&] { CHECK(c.read()(0, 0).real() == 73); }) == 0);
}

TEST_CASE("a placement does not reach back to the calls before it") {
  const Fixture fixture({{"devices", "0:0,0:1"}});
  const ResidentMatrix one(fixture, TESSERA_F32, constant(8, 8, 1));
  const ResidentMatrix x(fixture, TESSERA_F32, 8, 8);
  start(tessera_matrix_place, fixture, x, TESSERA_PINNED, "0:0");
  layer::hang("kernel", 1);
  constexpr int calls = 400;
  for (int call = 0; call < calls; ++call)
    start(tessera_matrix_add, fixture, scalar(1), one, scalar(1), x, x);
  start(tessera_matrix_place, fixture, x, TESSERA_PINNED, "0:1");
  layer::release();
  CHECK(difference(x.read(), constant(8, 8, calls)) == std::string());
  fixture.engine().wait();
  CHECK(fixture.opencl_devices()[0].tasks == calls);
  CHECK(fixture.opencl_devices()[1].tasks == 0);
  CHECK(whereabouts(x).current.at("0:1") == 1);
}

TEST_CASE("tiles are where the placement says") {
  const Fixture fixture({{"devices", "0:0,0:1"}, {"tile", "16"}});
  const ResidentMatrix a(fixture, TESSERA_F32, constant(40, 60, 1), TESSERA_ROW_MAJOR);
  const Whereabouts fresh = whereabouts(a);
  CHECK(join(fresh.type, " ", fresh.layout, " ", fresh.placement, " ", fresh.rows, "x",
             fresh.columns, " ", fresh.tile, " ", fresh.tiles, " ",
             fresh.current.at("host")) == "f32 row-major automatic 40x60 16 12 12");

  double value = 1;
  const auto expect = [&](tessera_placement placement, const char* device, const std::string& name,
                          std::int64_t first, std::int64_t second) {
    INFO(name);
    start(tessera_matrix_place, fixture, a, placement, device).wait();
    Whereabouts now = whereabouts(a);
    CHECK(now.placement == name);
    CHECK(now.current["0:0"] >= first);
    CHECK(now.current["0:1"] >= second);
    if (placement == TESSERA_REPLICATED) return;
    // A write leaves one copy of each tile, where it was made.
    start(tessera_matrix_add, fixture, scalar(1), a, scalar(1), a, a).wait();
    value *= 2;
    now = whereabouts(a);
    CHECK(now.current["0:0"] == first);
    CHECK(now.current["0:1"] == second);
    CHECK(now.current["host"] == 12 - first - second);
  };
  expect(TESSERA_PINNED, "0:1", "pinned", 0, 12);
  expect(TESSERA_PINNED, "0:0", "pinned", 12, 0);
  expect(TESSERA_ROW_SHARDS, nullptr, "row-shards", 8, 4);
  expect(TESSERA_COLUMN_SHARDS, nullptr, "column-shards", 6, 6);
  expect(TESSERA_REPLICATED, nullptr, "replicated", 12, 12);
  CHECK(difference(a.read(), constant(40, 60, value)) == std::string());
  fixture.expect_work_on_every_target();
}

TEST_CASE("in a quarter of a matrix, a product moves at most 4 n^3 / sqrt(M) + 2 n^2 elements") {
  for (const auto& [type, n] :
       {std::pair<tessera_type, std::int64_t>(TESSERA_F64, 512), {TESSERA_F32, 700}}) {
    for (const bool resident : {false, true}) {
      const std::int64_t bytes = n * n * size_of(type);
      const Fixture fixture = quarter_fixture(bytes, "0:0");
      const Problem problem{.type = type, .m = n, .n = n, .k = n, .beta = 1, .resident = resident};
      INFO(problem.text());
      expect_exact(fixture, problem);
      layer::take_traffic();
      expect_exact(fixture, problem);
      const double elements =
          static_cast<double>(bytes_moved(layer::take_traffic())) / size_of(type);
      CHECK(elements >= 3.0 * n * n);
      CHECK(elements <= 4.0 * n * n * n / std::sqrt(n * n / 4.0) + 2.0 * n * n);
      expect_within_quarter(fixture, bytes);
    }
  }
}

TEST_SUITE_END();

TEST_CASE("in SVM a chain copies nothing" * doctest::test_suite("resident svm traffic")) {
  const Fixture fixture({{"devices", "0:0"}, {"tile", "64"}});
  CHECK(bytes_moved(chain_traffic(fixture, 150)) == 0);
  CHECK(fixture.report().total(&Device::bytes_in) + fixture.report().total(&Device::bytes_out) ==
        0);
}

TEST_CASE("products and factorisations in a quarter of a matrix" * doctest::test_suite("quarter")) {
  constexpr tessera_type type = TESSERA_F64;
  constexpr std::int64_t n = 270, bytes = n * n * 8;
  Rng rng;
  const Factored cholesky = known_cholesky(rng, type, TESSERA_LOWER, n),
                 lu = known_lu(rng, type, n, n);
  for (const char* devices : {"0:0", "0:0,0:1"}) {
    INFO(std::string(devices));
    const Fixture fixture = quarter_fixture(bytes, devices);
    for (const bool resident : {false, true}) {
      expect_exact(fixture,
                   {.type = type, .m = n, .n = n, .k = n, .beta = 2, .resident = resident});
    }
    const auto expect_offloaded = [&](const Dense& found, const Factored& known,
                                      const char* routine) {
      CHECK(difference(found, known.factors) == std::string());
      Report report = fixture.report();
      CHECK(report.routines[routine].offloaded == report.routines[routine].calls);
      CHECK(report.routines[routine].calls > 0);
    };
    Operand a = stored(triangle_of(cholesky.a, TESSERA_LOWER), type, rng.layout());
    require_ok(tessera_potrf(fixture.handle(), type, a.layout(), TESSERA_LOWER, n, a.data(),
                             a.leading_dimension(), nullptr));
    expect_offloaded(op(a), cholesky, "dpotrf");

    a = stored(lu.a, type, rng.layout());
    std::vector<std::int64_t> pivots(n);
    require_ok(tessera_getrf(fixture.handle(), type, a.layout(), n, n, a.data(),
                             a.leading_dimension(), pivots.data(), nullptr));
    expect_offloaded(op(a), lu, "dgetrf");
    CHECK(pivots == lu.pivots);

    const ResidentMatrix held(fixture, type, cholesky.a, rng.layout());
    start(tessera_matrix_cholesky, fixture, TESSERA_LOWER, held).wait();
    expect_offloaded(held.read(), cholesky, "dpotrf");
    held.write(lu.a);
    start(tessera_matrix_lu, fixture, held).wait();
    expect_offloaded(held.read(), lu, "dgetrf");
    expect_within_quarter(fixture, bytes);
  }
}

TEST_CASE("bookkeeping is flat at ten times the tasks" * doctest::test_suite("bookkeeping")) {
  const Fixture fixture({{"tile", "8"}});
  const auto measure = [&](std::int64_t n, int calls) {
    const ResidentMatrix a(fixture, TESSERA_F32, constant(n, n, 1)),
        c(fixture, TESSERA_F32, constant(n, n, 0));
    const ResidentMatrix spd(fixture, TESSERA_F32,
                             tabulate(n, n, [](auto i, auto j) { return i == j; }));
    const std::int64_t before = fixture.report().total(&Device::tasks);
    const std::int64_t growth = growth_during([&] {
      for (int call = 0; call < calls; ++call) {
        start_product(fixture, a, a, c, 1);
        start(tessera_matrix_cholesky, fixture, TESSERA_LOWER, spd);
      }
      require_ok(tessera_engine_wait(fixture.handle()));
    });
    CHECK(difference(c.read(), constant(n, n, n * calls)) == std::string());
    return std::pair(fixture.report().total(&Device::tasks) - before, growth);
  };
  measure(160, 1);
  const auto [tasks, growth] = measure(160, 2);
  // In larger calls, and in more of them.
  for (const auto& [n, calls] : {std::pair(360, 2), std::pair(160, 20)}) {
    const auto [more_tasks, more_growth] = measure(n, calls);
    CHECK(more_tasks >= 10 * tasks);
    // A record kept for each task would take several times as much.
    CHECK(more_growth - growth < 16 * (more_tasks - tasks));
  }
}

TEST_CASE("ever wider grids on two devices at once") {
  const Fixture fixture;
  for (std::int64_t rows = 256; rows <= 1024; rows += 64) {
    const ResidentMatrix first(fixture, TESSERA_F32, rows - 32, 200);
    const ResidentMatrix second(fixture, TESSERA_F32, rows, 200);
    start(tessera_matrix_place, fixture, first, TESSERA_PINNED, "0:0");
    start(tessera_matrix_place, fixture, second, TESSERA_PINNED, "0:1").wait();
    for (const ResidentMatrix* one : {&first, &second})
      start(tessera_matrix_fill, fixture, scalar(3), *one);
    CHECK(difference(second.read(), constant(rows, 200, 3)) == std::string());
  }
  fixture.expect_work_on_every_target();
}

}  // namespace conformance
