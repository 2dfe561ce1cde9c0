// Overflow and invalid operations raise the caller's flags wherever they happen, and nothing else
// does.
#include "float_state.hpp"
#include "resident_matrix.hpp"

namespace conformance {
namespace {

int flags_of_trial(const Fixture& fixture, Trial& trial) {
  const Addresses addresses = trial.start();
  return flags_of([&] { require_ok(invoke(fixture.handle(), trial.call, addresses)); });
}

int flags_of_reading(const ResidentMatrix& matrix) {
  void* data = nullptr;
  std::int64_t stride = 0;
  const int flags =
      flags_of([&] { require_ok(tessera_matrix_map(matrix, TESSERA_READ, &data, &stride)); });
  require_ok(tessera_matrix_unmap(matrix));
  return flags;
}

// The square of it overflows.
double huge_in(tessera_type type) { return std::ldexp(1, format_of(type).max_exponent * 3 / 4); }

}  // namespace

TEST_SUITE_BEGIN("floating point");

TEST_CASE("every routine raises overflow where it happens, and no flag otherwise") {
  Rng rng;
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  for (const tessera_type type : fixture.all_types()) {
    for (const tessera_routine routine : routines) {
      if (is_narrow(type) && routine != TESSERA_GEMM) continue;
      Call call = random_call(rng, routine, type, 19, 21, 11);
      call.alpha = 1;
      call.diagonal = TESSERA_NON_UNIT;
      call.activation = TESSERA_IDENTITY;
      call.result_type = 0;
      INFO(call.text());
      Trial modest(call, true), huge(call, true);
      CHECK(flags_of_trial(fixture, modest) == 0);
      const int exponent = std::ilogb(huge_in(type));
      scale_by_power(huge.a, routine == TESSERA_TRSM ? -exponent : exponent);
      scale_by_power(huge.call.is_in_place() ? huge.c : huge.b, exponent);
      CHECK((flags_of_trial(fixture, huge) & ~FE_INVALID) == FE_OVERFLOW);
    }
  }
  fixture.expect_work_on_target();
}

TEST_CASE("what is not finite already raises only what it does in the arithmetic") {
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  for (const tessera_type type : fixture.types()) {
    for (const tessera_layout layout : {TESSERA_ROW_MAJOR, TESSERA_COLUMN_MAJOR}) {
      // The long one is split along k.
      for (const std::int64_t k : {8, 256}) {
        INFO(format_of(type).name, " ", layout, " ", k);
        const auto flags = [&](auto change) {
          Trial trial({.type = type, .m = 16, .n = 16, .k = k, .beta = 2, .layout = layout});
          for (Operand* operand : {&trial.a, &trial.b, &trial.c}) operand->fill(1);
          change(trial.a, trial.b, trial.c);
          return flags_of_trial(fixture, trial);
        };
        const double huge = huge_in(type);
        const double near_top = std::ldexp(1, format_of(type).max_exponent - 1);
        CHECK(flags([](auto& a, auto&, auto&) { a.set(9, 3, NAN); }) == 0);
        CHECK(flags([](auto&, auto&, auto& c) { c.set(9, 3, NAN); }) == 0);
        CHECK(flags([](auto&, auto&, auto& c) { c.set(9, 3, INFINITY); }) == 0);
        CHECK(flags([](auto&, auto& b, auto&) { b.set(3, 9, INFINITY); }) == 0);
        CHECK(flags([&](auto&, auto&, auto& c) { c.set(15, 15, near_top); }) == FE_OVERFLOW);
        CHECK(flags([](auto& a, auto& b, auto&) {
                a.set(0, 0, NAN);
                a.set(15, 7, INFINITY);
                b.set(7, 15, 0);
              }) == FE_INVALID);
        CHECK(flags([&](auto& a, auto& b, auto&) {
                a.set(0, 0, INFINITY);
                a.set(15, 7, huge);
                b.set(7, 14, huge);
              }) == FE_OVERFLOW);
      }
    }
  }
  fixture.expect_work_on_target();
}

TEST_CASE("a solve tells a zero pivot from an overflow, and from an infinite right-hand side") {
  const Fixture fixture({{"tile", "8"}});
  for (const tessera_side side : {TESSERA_LEFT, TESSERA_RIGHT}) {
    const Call call{.routine = TESSERA_TRSM, .m = 20, .n = 20, .side = side};
    Trial singular(call, true), infinite(call, true);
    singular.c.fill(1);
    for (const std::int64_t i : {0, 19}) singular.a.set(i, i, 0);
    CHECK((flags_of_trial(fixture, singular) & ~FE_INVALID) == FE_DIVBYZERO);
    infinite.c.set(10, 10, INFINITY);
    CHECK((flags_of_trial(fixture, infinite) & ~FE_INVALID) == 0);
  }
  fixture.expect_work_on_target();
}

TEST_CASE("one item of a batch raises the flag") {
  const Fixture fixture;
  for (const Batching form : {Batching::pointers, Batching::strides}) {
    Batch batch({.m = 5, .n = 4, .k = 3}, 9, form);
    batch.items[1].a.set(0, 0, INFINITY);
    batch.items[1].b.fill(1);
    batch.items[7].a.set(4, 2, 1e30);
    batch.items[7].b.set(2, 3, 1e30);
    CHECK((flags_of([&] { batch.run(fixture); }) & FE_OVERFLOW) != 0);
  }
  fixture.expect_work_on_target();
}

TEST_CASE("a factorisation raises overflow, but not for an infinity that it was given") {
  const Fixture fixture({{"tile", "8"}});
  constexpr std::int64_t n = 40;
  for (const tessera_type type : fixture.blas_types()) {
    const auto flags = [&](bool lu, double corner) {
      Dense values = tabulate(n, n, [](auto i, auto j) { return i == j; });
      values(0, n - 1) = corner;
      values(n - 1, 0) = lu ? -1 : corner;
      if (lu) values(n - 1, n - 1) = corner;
      Operand a = stored(values, type, TESSERA_COLUMN_MAJOR);
      std::vector<std::int64_t> pivots(n);
      return flags_of([&] {
        lu ? tessera_getrf(fixture.handle(), type, a.layout(), n, n, a.data(),
                           a.leading_dimension(), pivots.data(), nullptr)
           : tessera_potrf(fixture.handle(), type, a.layout(), TESSERA_LOWER, n, a.data(),
                           a.leading_dimension(), nullptr);
      });
    };
    for (const bool lu : {false, true}) {
      INFO(format_of(type).name, lu ? " LU" : " Cholesky");
      CHECK(flags(lu, 0.5) == 0);
      CHECK((flags(lu, std::ldexp(1, format_of(type).max_exponent - 1)) & FE_OVERFLOW) != 0);
      CHECK((flags(lu, INFINITY) & FE_OVERFLOW) == 0);
    }
  }
  fixture.expect_work_on_target();
}

TEST_CASE("a resident result raises its flags when it is first read") {
  const Fixture fixture({{"tile", "8"}});
  for (const tessera_type type : fixture.all_types()) {
    INFO(format_of(type).name);
    const ResidentMatrix huge(fixture, type, constant(11, 11, huge_in(type))),
        c(fixture, type, 11, 11);
    const ResidentMatrix infinite(fixture, type, constant(11, 11, INFINITY)),
        later(fixture, type, 11, 11);
    CHECK(flags_of_reading(infinite) == 0);
    start(tessera_matrix_copy, fixture, plain, infinite, c);
    CHECK(flags_of_reading(c) == 0);
    start(tessera_matrix_add, fixture, scalar(1), c, scalar(-1), infinite, c);
    CHECK(flags_of_reading(c) == FE_INVALID);

    start_product(fixture, huge, huge, c);
    start(tessera_matrix_copy, fixture, plain, c, later);
    CHECK((flags_of_reading(later) & ~FE_INVALID) == FE_OVERFLOW);
    CHECK(flags_of_reading(later) == 0);
    start(tessera_matrix_fill, fixture, scalar(-INFINITY), c);
    start_product(fixture, huge, ResidentMatrix(fixture, type, 11, 11), c, 1);
    CHECK(flags_of_reading(c) == 0);
    start(tessera_matrix_divide, fixture, huge, scalar(0), c);
    CHECK((flags_of_reading(c) & ~FE_INVALID) == FE_DIVBYZERO);
  }
  fixture.expect_work_on_target();
}

TEST_CASE("a batcher raises the flags of a request") {
  const Fixture fixture;
  auto w = fixture.engine().matrix<float>(1, 1);
  fixture.engine().fill(1e30F, w);
  const auto batcher = fixture.engine().batcher(tessera::Transpose::no, w);
  const auto flags = [&](float x) {
    float y = 0;
    return flags_of([&] { batcher.multiply(1, &x, 1, &y, 1); });
  };
  CHECK(flags(1e30F) == FE_OVERFLOW);
  CHECK(flags(1) == 0);
  CHECK(flags(INFINITY) == 0);
  fixture.expect_work_on_target();
}

TEST_CASE("the flags that a caller had stay raised") {
  const Fixture fixture;
  Trial trial({.m = 9, .n = 9, .k = 9});
  const Addresses addresses = trial.start();
  CHECK(flags_of([&] {
          std::feraiseexcept(FE_INVALID | FE_DIVBYZERO);
          require_ok(invoke(fixture.handle(), trial.call, addresses));
        }) == (FE_INVALID | FE_DIVBYZERO));
}

TEST_SUITE_END();

}  // namespace conformance
