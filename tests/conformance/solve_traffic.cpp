// POSV and GESV in the caller's memory solve with the factors that are still on the device.
#include <doctest/doctest.h>

#include "factors.hpp"
#include "layer/layer.hpp"

namespace conformance {
namespace {

constexpr tessera_type solved_type = TESSERA_F64;
constexpr std::int64_t unknowns = 256, right_sides = 64, solve_tile = 32;

struct CountedSystem {
  CountedSystem(const Fixture& on, const Dense& matrix, const Dense& right, tessera_layout layout)
      : fixture(on),
        a(stored(matrix, solved_type, layout)),
        b(stored(right, solved_type, layout)) {}

  // Each gives LAPACK's `info`.
  std::int64_t potrf(tessera_uplo uplo) {
    return call(tessera_potrf, uplo, unknowns, a.data(), a.leading_dimension());
  }
  std::int64_t posv(tessera_uplo uplo) {
    return call(tessera_posv, uplo, unknowns, right_sides, a.data(), a.leading_dimension(),
                b.data(), b.leading_dimension());
  }
  std::int64_t getrf() {
    return call(tessera_getrf, unknowns, unknowns, a.data(), a.leading_dimension(), pivots.data());
  }
  std::int64_t gesv() {
    return call(tessera_gesv, unknowns, right_sides, a.data(), a.leading_dimension(), pivots.data(),
                b.data(), b.leading_dimension());
  }

  template <class Function, class... Arguments>
  std::int64_t call(Function function, Arguments... arguments) {
    std::int64_t info = -1;
    const double flops_before = fixture.opencl_devices().at(0).flops;
    layer::take_traffic();
    const tessera_status status =
        function(fixture.handle(), solved_type, a.layout(), arguments..., &info);
    uploaded = layer::take_traffic().bytes_written;
    device_flops = fixture.opencl_devices().at(0).flops - flops_before;
    CHECK((status == TESSERA_OK) == (info == 0));
    CHECK((a.sentinels_intact() && b.sentinels_intact()));
    return info;
  }

  const Fixture& fixture;
  Operand a, b;
  std::vector<std::int64_t> pivots = std::vector<std::int64_t>(unknowns);
  std::int64_t uploaded = 0;
  double device_flops = 0;
};

constexpr std::int64_t bytes_of_a = unknowns * unknowns * 8,
                       bytes_of_b = unknowns * right_sides * 8;
// The host factors these tiles, so they go up again.
constexpr std::int64_t bytes_of_diagonal = unknowns * solve_tile * 8;

void expect_solved_on_device(const CountedSystem& factored, const CountedSystem& solved) {
  CHECK(factored.uploaded > 0);
  CHECK(solved.device_flops >= factored.device_flops + 1.9 * unknowns * unknowns * right_sides);
}

Fixture one_device() { return {{"devices", "0:0"}, {"tile", std::to_string(solve_tile)}}; }

}  // namespace

TEST_SUITE_BEGIN("solve traffic");

TEST_CASE("posv uploads its matrix once, and leaves B alone if that is indefinite") {
  const Fixture fixture = one_device();
  Rng rng;
  const Dense x = random_integers(rng, solved_type, unknowns, right_sides);
  for (const tessera_uplo uplo : {TESSERA_LOWER, TESSERA_UPPER}) {
    const Factored known = known_cholesky(rng, solved_type, uplo, unknowns);
    const Dense a = triangle_of(known.a, uplo, NAN), b = known.a * x;
    CountedSystem(fixture, a, b, TESSERA_ROW_MAJOR).posv(uplo);  // The calibration is then over.
    for (const tessera_layout layout : {TESSERA_COLUMN_MAJOR, TESSERA_ROW_MAJOR}) {
      INFO("uplo ", uplo, " layout ", layout);
      CountedSystem factored(fixture, a, b, layout), solved = factored, indefinite = factored;
      CHECK(factored.potrf(uplo) == 0);
      CHECK(solved.posv(uplo) == 0);
      CHECK(difference(op(solved.a), triangle_of(known.factors, uplo, NAN)) == std::string());
      CHECK(difference(op(solved.b), x) == std::string());
      expect_solved_on_device(factored, solved);
      // A device on the host's cores drops a finished tile, except those of POSV's factor. So each
      // of the two solves may send B twice, and what POTRF sends depends on the timing.
      const bool is_gpu = fixture.opencl_devices().at(0).kind == "gpu";
      const std::int64_t triangle = (bytes_of_a + bytes_of_diagonal) / 2;
      CHECK(solved.uploaded <= triangle + bytes_of_diagonal + (is_gpu ? 1 : 4) * bytes_of_b);
      if (is_gpu) CHECK(solved.uploaded <= factored.uploaded + bytes_of_b + bytes_of_diagonal);

      const std::int64_t column = layout == TESSERA_ROW_MAJOR ? unknowns : rng.between(1, unknowns);
      indefinite.a.set(column - 1, column - 1, -1);
      CHECK(indefinite.posv(uplo) == column);
      CHECK(indefinite.b.same_as(factored.b));
    }
  }
  fixture.expect_work_on_target();
}

TEST_CASE("gesv uploads its matrix once, and only factors it if that is singular") {
  const Fixture fixture = one_device();
  Rng rng;
  const Factored known = known_lu(rng, solved_type, unknowns, unknowns);
  const Dense x = random_integers(rng, solved_type, unknowns, right_sides), b = known.a * x;
  CountedSystem(fixture, known.a, b, TESSERA_ROW_MAJOR).gesv();  // The calibration is then over.
  for (const tessera_layout layout : {TESSERA_COLUMN_MAJOR, TESSERA_ROW_MAJOR}) {
    INFO("layout ", layout);
    CountedSystem factored(fixture, known.a, b, layout), solved = factored;
    CHECK(factored.getrf() == 0);
    CHECK(solved.gesv() == 0);
    CHECK(difference(op(solved.a), known.factors) == std::string());
    CHECK(solved.pivots == known.pivots);
    CHECK(difference(op(solved.b), x) == std::string());
    expect_solved_on_device(factored, solved);
    CHECK(solved.uploaded <= factored.uploaded + bytes_of_b + bytes_of_diagonal);

    const std::int64_t column =
        layout == TESSERA_ROW_MAJOR ? unknowns : rng.between(1, unknowns / 2);
    const Factored deficient = known_lu(rng, solved_type, unknowns, unknowns, {column});
    CountedSystem singular(fixture, deficient.a, b, layout);
    CHECK(singular.gesv() == column);
    CHECK(difference(op(singular.a), deficient.factors) == std::string());
    CHECK(singular.pivots == deficient.pivots);
    CHECK(singular.b.same_as(factored.b));
  }
  fixture.expect_work_on_target();
}

TEST_SUITE_END();

}  // namespace conformance
