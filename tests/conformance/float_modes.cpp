// Each call computes under its caller's floating-point mode, whatever that was before and whatever
// the device does with subnormal numbers.
#include <array>
#include <functional>
#include <thread>

#include "float_state.hpp"
#include "resident_matrix.hpp"

namespace conformance {
namespace {

// Runs a call of the library, and nothing of the test's own arithmetic, in a mode.
using Mode = std::function<void()>;
template <class Work>
void under(const Mode& mode, Work work) {
  const KeptEnvironment kept;
  if (mode) mode();
  work();
}

void round_upwards() { std::fesetround(FE_UPWARD); }

// A B by each way that there is to a product.
std::vector<Dense> products(const Fixture& fixture, tessera_type type, const Dense& a,
                            const Dense& b, const Mode& mode) {
  Trial trial({.type = type, .m = a.rows, .n = b.columns, .k = a.columns});
  trial.a = stored(a, type, TESSERA_COLUMN_MAJOR);
  trial.b = stored(b, type, TESSERA_COLUMN_MAJOR);
  const Addresses addresses = trial.start();
  const ResidentMatrix left(fixture, type, a), right(fixture, type, b),
      c(fixture, type, a.rows, b.columns);
  Operand x = stored(a, type, TESSERA_ROW_MAJOR);
  Operand y = stored(Dense(a.rows, b.columns), type, TESSERA_ROW_MAJOR);
  tessera_batcher* batcher = nullptr;
  require_ok(tessera_batcher_create(fixture.handle(), plain, right, nullptr, &batcher));
  under(mode, [&] {
    require_ok(invoke(fixture.handle(), trial.call, addresses));
    start_product(fixture, left, right, c);
    require_ok(tessera_batcher_multiply(batcher, a.rows, x.data(), x.leading_dimension(), y.data(),
                                        y.leading_dimension()));
  });
  require_ok(tessera_batcher_destroy(batcher));
  return {op(trial.c), c.read(), op(y)};
}

void expect_products(const Fixture& fixture, tessera_type type, double a, double b, double product,
                     const Mode& mode = {}) {
  INFO(format_of(type).name, ": ", a, " times ", b);
  const Dense left = tabulate(11, 11, [&](auto, auto j) { return j == 9 ? a : 0; });
  for (const Dense& found : products(fixture, type, left, constant(11, 11, b), mode))
    CHECK(difference(found, constant(11, 11, product)) == std::string());
}

double subnormal_of(tessera_type type) { return std::ldexp(1, format_of(type).min_exponent - 5); }

}  // namespace

TEST_SUITE_BEGIN("floating point");

TEST_CASE("flushing holds for the calls that ask for it, and for no others") {
  std::optional<Fixture> fixture;
  under(flush_subnormals, [&] { fixture.emplace(Overrides{{"tile", "8"}}); });
  for (const tessera_type type : fixture->blas_types()) {
    const std::int64_t kept = kept_for_floating_point(*fixture);
    expect_products(*fixture, type, 3, 5, 15, flush_subnormals);
    CHECK(kept_for_floating_point(*fixture) == kept);
    const double tiny = subnormal_of(type);
    expect_products(*fixture, type, tiny, 0x1p100, tiny * 0x1p100);
    expect_products(*fixture, type, tiny, 0x1p100, 0, flush_subnormals);
    expect_products(*fixture, type, tiny * 0x1p60, 0x1p-60, 0, flush_subnormals);
  }
  CHECK(fixture->report().offloaded > 0);
}

TEST_CASE("a call under directed rounding stays on the host, which rounds that way") {
  const Fixture fixture({{"tile", "8"}});
  for (const tessera_type type : fixture.blas_types()) {
    const double ulp = 2 * unit_roundoff(type);
    const std::int64_t kept = kept_for_floating_point(fixture);
    expect_products(fixture, type, 1 + ulp, 1 + ulp, 1 + 3 * ulp, round_upwards);
    CHECK(kept_for_floating_point(fixture) == kept + 3);
    expect_products(fixture, type, 1 + ulp, 1 + ulp, 1 + 2 * ulp);
    CHECK(kept_for_floating_point(fixture) == kept + 3);
  }
  CHECK(fixture.report().offloaded > 0);
}

TEST_CASE("directed rounding holds in all of a product that a BLAS would share among threads") {
  const Fixture fixture;
  const Dense a = tabulate(160, 160, [](auto, auto j) { return j == 9 ? 1 + 0x1p-23 : 0; });
  for (const Dense& found :
       products(fixture, TESSERA_F32, a, constant(160, 160, 1 + 0x1p-23), round_upwards)) {
    CHECK(difference(found, constant(160, 160, 1 + 0x3p-23)) == std::string());
  }
}

TEST_CASE("a solve rounds as its caller does") {
  const Fixture fixture({{"tile", "8"}});
  constexpr std::int64_t n = 40;
  const auto third = [&](int direction) {
    Operand a = stored(tabulate(n, n, [](auto i, auto j) { return i == j ? 3 : 0; }), TESSERA_F32,
                       TESSERA_COLUMN_MAJOR);
    Operand b = stored(constant(n, n, 1), TESSERA_F32, TESSERA_COLUMN_MAJOR);
    std::vector<std::int64_t> pivots(n);
    under([&] { std::fesetround(direction); },
          [&] {
            require_ok(tessera_gesv(fixture.handle(), TESSERA_F32, a.layout(), n, n, a.data(),
                                    a.leading_dimension(), pivots.data(), b.data(),
                                    b.leading_dimension(), nullptr));
            CHECK(std::fegetround() == direction);
          });
    return b;
  };
  CHECK(third(FE_UPWARD).all_equal(0x1.555556p-2));
  CHECK(third(FE_DOWNWARD).all_equal(0x1.555554p-2));
}

TEST_CASE("with traps enabled, nothing but the caller's own arithmetic could spring one") {
  const Mode trapping = [] {
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(promised_flags | FE_UNDERFLOW);
  };
  std::optional<Fixture> fixture;
  under(trapping, [&] { fixture.emplace(); });
  expect_products(*fixture, TESSERA_F32, 3, 5, 15, trapping);
  CHECK(fixture->report().offloaded == 0);
  expect_products(*fixture, TESSERA_F32, 1e30, 1e30, INFINITY);
  CHECK(fixture->report().offloaded > 0);
}

TEST_CASE("a batcher does not merge requests whose modes differ") {
  const Fixture fixture;
  auto w = fixture.engine().matrix<float>(1, 1);
  const float x = 1 + 0x1p-23F;
  fixture.engine().fill(x, w);
  const auto batcher =
      fixture.engine().batcher(tessera::Transpose::no, w, {.max_rows = 2, .max_delay = 0.5});
  std::array<float, 2> y{};
  std::thread other([&] { under(round_upwards, [&] { batcher.multiply(1, &x, 1, &y[1], 1); }); });
  batcher.multiply(1, &x, 1, y.data(), 1);
  other.join();
  CHECK(y == std::array{1 + 0x2p-23F, 1 + 0x3p-23F});
}

TEST_SUITE_END();

// Some devices flush them in single precision.
TEST_SUITE_BEGIN("subnormals");

TEST_CASE("subnormal factors and products are kept, and ordinary ones go to the device") {
  const Fixture fixture({{"tile", "8"}});
  for (const tessera_type type : {TESSERA_F32, TESSERA_C64, TESSERA_BF16}) {
    const Report before = fixture.report();
    expect_products(fixture, type, 0x1p-40, 0x1p-30, 0x1p-70);
    CHECK(fixture.report().offloaded == before.offloaded + 3);
    CHECK(fixture.report().host().tasks == before.host().tasks);
    expect_products(fixture, type, 0x1p-130, 0x1p100, 0x1p-30);
    expect_products(fixture, type, 0x1p100, 0x1p-130, 0x1p-30);
    expect_products(fixture, type, 0x1p-65, 0x1p-65, 0x1p-130);
  }
  CHECK(fixture.report().total(&Device::failures) == 0);
}

TEST_CASE("every routine keeps subnormal operands") {
  Rng rng;
  const Fixture fixture({{"tile", "8"}});
  for (const tessera_routine routine : routines) {
    const tessera_type type = routine % 2 == 0 ? TESSERA_F32 : TESSERA_C64;
    Call call = random_call(rng, routine, type, 13, 11, 9);
    call = {.routine = routine,
            .type = type,
            .m = 13,
            .n = 11,
            .k = 9,
            .layout = call.layout,
            .side = call.side,
            .uplo = call.uplo,
            .trans_a = call.trans_a};
    Trial trial(call, true);
    if (trial.call.is(TESSERA_SYRK, TESSERA_HERK)) {
      scale_by_power(trial.a, -68);
    } else {
      scale_by_power(trial.call.is_in_place() ? trial.c : trial.b, -136);
    }
    expect_right(fixture, trial);
  }
}

// Each unknown is 2^-8 of the last, down to 2^-136, and then they rise again.
TEST_CASE("a solve of ordinary numbers may pass through subnormal ones") {
  const Fixture fixture({{"tile", "8"}});
  constexpr std::int64_t n = 35;
  const auto exponent = [](std::int64_t i) { return static_cast<int>(-8 * std::min(i, 34 - i)); };
  const Dense t = tabulate(n, n, [&](auto i, auto j) {
    return i == j ? 1 : i == j + 1 ? -std::ldexp(1, exponent(i) - exponent(j)) : 0;
  });
  const Dense b = tabulate(n, 20, [](auto i, auto) { return i == 0; });
  const Dense x = tabulate(n, 20, [&](auto i, auto) { return std::ldexp(1, exponent(i)); });

  Trial trial({.routine = TESSERA_TRSM, .m = n, .n = 20});
  trial.a = stored(t, TESSERA_F32, TESSERA_COLUMN_MAJOR);
  trial.c = stored(b, TESSERA_F32, TESSERA_COLUMN_MAJOR);
  trial.run(fixture);
  CHECK(difference(op(trial.c), x) == std::string());
  const ResidentMatrix held(fixture, TESSERA_F32, b);
  start(tessera_matrix_trsm, fixture, TESSERA_LEFT, TESSERA_LOWER, plain, TESSERA_NON_UNIT,
        ResidentMatrix(fixture, TESSERA_F32, t), held);
  CHECK(difference(held.read(), x) == std::string());

  const std::int64_t offloaded = fixture.report().offloaded;
  expect_right(fixture, Call{.routine = TESSERA_TRSM, .m = 20, .n = 20});
  CHECK(fixture.report().offloaded == offloaded + 1);
  CHECK(fixture.report().total(&Device::failures) == 0);
}

TEST_CASE("a factorisation keeps subnormal elements") {
  const Fixture fixture({{"tile", "8"}});
  constexpr std::int64_t n = 36;
  const Dense l = tabulate(n, n, [](auto i, auto j) { return i == j ? 1 : i > j ? 0.5 : 0; });
  const Dense u = scaled(0x1p-68, op(l, TESSERA_TRANSPOSE));
  const Dense factor = scaled(0x1p-68, l);
  Operand a = stored(factor * u, TESSERA_F32, TESSERA_COLUMN_MAJOR), b = a;
  std::vector<std::int64_t> pivots(n);
  require_ok(tessera_potrf(fixture.handle(), TESSERA_F32, a.layout(), TESSERA_LOWER, n, a.data(),
                           a.leading_dimension(), nullptr));
  require_ok(tessera_getrf(fixture.handle(), TESSERA_F32, b.layout(), n, n, b.data(),
                           b.leading_dimension(), pivots.data(), nullptr));
  for (std::int64_t j = 0; j < n; ++j) {
    CHECK(a.at(n - 1, j) == factor(n - 1, j));
    CHECK(b.at(j, n - 1) == 0x1p-68 * u(j, n - 1));
  }
}

TEST_CASE("resident numbers that become subnormal on the device come back") {
  const Fixture fixture({{"tile", "8"}});
  const auto all = [&](const ResidentMatrix& held, double value) {
    const Dense found = held.read();
    return difference(found, constant(found.rows, found.columns, value));
  };
  const ResidentMatrix a(fixture, TESSERA_F32, constant(11, 16, 0x1p-34)),
      sums(fixture, TESSERA_F32, 11, 1);
  start(tessera_matrix_hadamard, fixture, scalar(1), a, a, a);
  start(tessera_matrix_hadamard, fixture, scalar(1), a, a, a);
  start(tessera_matrix_row_sums, fixture, a, sums);
  start(tessera_matrix_add, fixture, scalar(0x1p100), a, scalar(0), a, a);
  CHECK(all(a, 0x1p-36) == std::string());
  CHECK(all(sums, 0x1p-132) == std::string());
  start(tessera_matrix_divide, fixture, a, scalar(0x1p100), a);
  CHECK(all(a, 0x1p-136) == std::string());
  start(tessera_matrix_divide, fixture, a, scalar(0x1p-136), a);
  CHECK(all(a, 1) == std::string());
  CHECK(fixture.report().offloaded > 0);
}

TEST_CASE("a division is not a product with the reciprocal") {
  const Fixture fixture({{"tile", "8"}});
  for (const tessera_type type : fixture.all_types()) {
    INFO(format_of(type).name);
    const double top = std::ldexp(1.5, format_of(type).max_exponent - 1);
    const Complex oblique(3, is_complex(type) ? -4 : 0);
    for (const Complex divisor : {Complex(49), Complex(41), {subnormal_of(type)}, {top}, oblique}) {
      const ResidentMatrix a(fixture, type, constant(9, 11, divisor));
      start(tessera_matrix_divide, fixture, a, scalar(divisor), a);
      CHECK(difference(a.read(), constant(9, 11, 1)) == std::string());
    }
    Rng rng;
    const Dense values = random_reals(rng, type, 9, 11);
    const ResidentMatrix a(fixture, type, values), c(fixture, type, 9, 11, TESSERA_ROW_MAJOR);
    start(tessera_matrix_divide, fixture, a, scalar(49), c);
    const Dense quotients = tabulate(9, 11, [&](auto i, auto j) { return values(i, j) / 49.0; });
    CHECK(difference(c.read(), rounded(quotients, type)) == std::string());
  }
  CHECK((fixture.is_host() || fixture.report().offloaded > 0));
}

TEST_SUITE_END();

}  // namespace conformance
