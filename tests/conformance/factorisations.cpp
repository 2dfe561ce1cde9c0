// Cholesky, LU and their solves, in the caller's memory and on resident matrices.
#include <doctest/doctest.h>

#include "factors.hpp"
#include "layer/layer.hpp"
#include "resident_matrix.hpp"

namespace conformance {
namespace {

struct Form {
  tessera_type type;
  tessera_layout layout;
  bool resident;

  [[nodiscard]] std::string text() const {
    return join(format_of(type).name, " layout ", layout, resident ? " resident" : " borrowed");
  }
};

template <class Test>
void in_every_form(const Fixture& fixture, Test test) {
  for (const tessera_type type : fixture.blas_types()) {
    for (const tessera_layout layout : {TESSERA_COLUMN_MAJOR, TESSERA_ROW_MAJOR}) {
      for (const bool resident : {false, true}) {
        const Form form{type, layout, resident};
        INFO(form.text());
        test(form);
      }
    }
  }
  fixture.expect_work_on_target();
}

struct Outcome {
  tessera_status status = TESSERA_OK;
  std::int64_t info = -1;
  std::string message{};
  Dense factors{0, 0};
  std::vector<std::int64_t> pivots{};

  void ended(tessera_status with) {
    status = with;
    if (status != TESSERA_OK) message = tessera_last_error();
  }
  void await(const tessera::Event& event) {
    info = event.info();
    ended(tessera_event_wait(event.handle()));
  }
  void expect(tessera_status failure, std::int64_t column) const {
    CHECK(info == column);
    CHECK_MESSAGE(status == (column == 0 ? TESSERA_OK : failure), message);
    if (column > 0) CHECK(message.c_str() == doctest::Contains(std::to_string(column).c_str()));
  }
  void expect(const Factored& known) const {
    CHECK(difference(factors, known.factors) == std::string());
    CHECK(pivots == known.pivots);
  }
};

// What must not be read is NaN. The factor comes back with zeros beside it.
Outcome cholesky_of(const Fixture& fixture, Form form, tessera_uplo uplo, const Dense& a) {
  Dense given = triangle_of(a, uplo, NAN);
  for (std::int64_t i = 0; i < a.rows && is_complex(form.type); ++i) given(i, i).imag(5);
  Outcome outcome;
  if (form.resident) {
    const ResidentMatrix held(fixture, form.type, given, form.layout);
    outcome.await(start(tessera_matrix_cholesky, fixture, uplo, held));
    if (outcome.status == TESSERA_OK) outcome.factors = held.read();
    return outcome;
  }
  Operand x = stored(given, form.type, form.layout);
  outcome.ended(tessera_potrf(fixture.handle(), form.type, form.layout, uplo, a.rows, x.data(),
                              x.leading_dimension(), &outcome.info));
  CHECK(x.sentinels_intact());
  CHECK(difference(op(x), triangle_of(op(x), uplo, NAN)) == std::string());
  outcome.factors = triangle_of(op(x), uplo);
  return outcome;
}

Outcome lu_of(const Fixture& fixture, Form form, const Dense& a) {
  Outcome outcome;
  outcome.pivots.assign(std::min(a.rows, a.columns) + 1, -7);
  if (form.resident) {
    const ResidentMatrix held(fixture, form.type, a, form.layout);
    const tessera::Event event = start(tessera_matrix_lu, fixture, held);
    require_ok(tessera_matrix_pivots(held, outcome.pivots.data()));
    outcome.await(event);
    outcome.factors = held.read();
  } else {
    Operand x = stored(a, form.type, form.layout);
    outcome.ended(tessera_getrf(fixture.handle(), form.type, form.layout, a.rows, a.columns,
                                x.data(), x.leading_dimension(), outcome.pivots.data(),
                                &outcome.info));
    CHECK(x.sentinels_intact());
    outcome.factors = op(x);
  }
  CHECK(outcome.pivots.back() == -7);
  outcome.pivots.pop_back();
  return outcome;
}

void expect_known_factors(const Fixture& fixture, Form form, Rng& rng, std::int64_t m,
                          std::int64_t n) {
  INFO(m, " by ", n);
  for (const tessera_uplo uplo : {TESSERA_LOWER, TESSERA_UPPER}) {
    INFO("uplo ", uplo);
    const Factored known = known_cholesky(rng, form.type, uplo, n);
    const Outcome outcome = cholesky_of(fixture, form, uplo, known.a);
    outcome.expect(TESSERA_OK, 0);
    outcome.expect(known);
  }
  const Factored known = known_lu(rng, form.type, m, n);
  const Outcome outcome = lu_of(fixture, form, known.a);
  outcome.expect(TESSERA_OK, 0);
  outcome.expect(known);
}

// The system A X = B in the caller's memory.
struct System {
  System(const Fixture& fixture, Form form, const Dense& matrix, const Dense& right)
      : fixture(fixture),
        a(stored(matrix, form.type, form.layout)),
        b(stored(right, form.type, form.layout)) {}

  template <class Function, class... Arguments>
  tessera_status call(Function function, Arguments... arguments) const {
    return function(fixture.handle(), a.type(), a.layout(), arguments...);
  }
  void expect(const Dense& in_a, const Dense& in_b) const {
    CHECK(difference(op(a), in_a) == std::string());
    CHECK(difference(op(b), in_b) == std::string());
    CHECK((a.sentinels_intact() && b.sentinels_intact()));
  }
  tessera_status posv(tessera_uplo uplo, std::int64_t* info) {
    return call(tessera_posv, uplo, b.rows(), b.columns(), a.data(), a.leading_dimension(),
                b.data(), b.leading_dimension(), info);
  }
  tessera_status potrs(tessera_uplo uplo) {
    return call(tessera_potrs, uplo, b.rows(), b.columns(), a.data(), a.leading_dimension(),
                b.data(), b.leading_dimension());
  }
  tessera_status gesv(std::int64_t* pivots, std::int64_t* info) {
    return call(tessera_gesv, b.rows(), b.columns(), a.data(), a.leading_dimension(), pivots,
                b.data(), b.leading_dimension(), info);
  }
  tessera_status getrs(tessera_transpose transpose, const std::int64_t* pivots) {
    return call(tessera_getrs, transpose, b.rows(), b.columns(), a.data(), a.leading_dimension(),
                pivots, b.data(), b.leading_dimension());
  }
  tessera_status trtrs(tessera_uplo uplo, tessera_transpose transpose, tessera_diagonal diagonal,
                       std::int64_t* info) {
    return call(tessera_trtrs, uplo, transpose, diagonal, b.rows(), b.columns(), a.data(),
                a.leading_dimension(), b.data(), b.leading_dimension(), info);
  }

  const Fixture& fixture;
  Operand a, b;
};

constexpr Form plain_form{TESSERA_F32, TESSERA_COLUMN_MAJOR, false};

}  // namespace

TEST_SUITE_BEGIN("factorisations");

TEST_CASE("known factors, in random shapes and tiles") {
  Rng rng;
  for (const std::int64_t most : {std::int64_t{11}, edge() / 2}) {
    const Overrides settings{{"tile", std::to_string(rng.between(most / 5, most / 3))},
                             {"split", rng.toss() ? "even" : "auto"}};
    INFO(text_of(settings));
    const Fixture fixture(settings);
    in_every_form(fixture, [&](Form form) {
      const std::int64_t n = rng.between(most / 2, most);
      expect_known_factors(fixture, form, rng, rng.toss() ? n : rng.size(most), n);
      expect_known_factors(fixture, form, rng, most, rng.size(most / 2));
    });
    if (settings.at("split") == "even") fixture.expect_work_on_every_target();
    Report report = fixture.report();
    for (const char* name : {"spotrf", "cgetrf"})
      CHECK((report.routines[name].offloaded > 0) == !fixture.opencl_devices().empty());
  }
}

TEST_CASE("solves") {
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  Rng rng;
  in_every_form(fixture, [&](Form form) {
    const std::int64_t n = rng.between(9, 30);
    const Dense x = random_integers(rng, form.type, n, rng.size(20));
    const tessera_uplo uplo = rng.uplo();
    const Factored cholesky = known_cholesky(rng, form.type, uplo, n),
                   lu = known_lu(rng, form.type, n, n);
    const Dense factor = triangle_of(cholesky.factors, uplo, NAN);
    const auto transposes = {plain, +TESSERA_TRANSPOSE, +TESSERA_CONJUGATE_TRANSPOSE};
    if (form.resident) {
      const ResidentMatrix a(fixture, form.type, factor, form.layout),
          b(fixture, form.type, cholesky.a * x, rng.layout());
      start(tessera_matrix_cholesky_solve, fixture, uplo, a, b);
      CHECK(difference(b.read(), x) == std::string());
      a.write(lu.a);
      start(tessera_matrix_lu, fixture, a);
      for (const tessera_transpose transpose : transposes) {
        b.write(op(lu.a, transpose) * x);
        start(tessera_matrix_lu_solve, fixture, transpose, a, b);
        CHECK(difference(b.read(), x) == std::string());
      }
      return;
    }
    const auto expect = [&](const Dense& a, const Dense& whole_a, const Dense& after, auto solve) {
      System system(fixture, form, a, whole_a * x);
      require_ok(solve(system));
      system.expect(after, x);
    };
    std::vector<std::int64_t> pivots(n);
    expect(triangle_of(cholesky.a, uplo, NAN), cholesky.a, factor,
           [&](System& s) { return s.posv(uplo, nullptr); });
    expect(factor, cholesky.a, factor, [&](System& s) { return s.potrs(uplo); });
    expect(lu.a, lu.a, lu.factors, [&](System& s) { return s.gesv(pivots.data(), nullptr); });
    CHECK(pivots == lu.pivots);
    for (const tessera_transpose transpose : transposes) {
      expect(lu.factors, op(lu.a, transpose), lu.factors,
             [&](System& s) { return s.getrs(transpose, lu.pivots.data()); });
      expect(factor, op(cholesky.factors, transpose), factor,
             [&](System& s) { return s.trtrs(uplo, transpose, TESSERA_NON_UNIT, nullptr); });
    }
  });
}

TEST_CASE("the smallest examples") {
  for (const char* tile : {"1", ""}) {
    const Fixture fixture({{"tile", tile}});
    for (const bool resident : {false, true}) {
      const Form form{TESSERA_F32, TESSERA_ROW_MAJOR, resident};
      const Outcome outcome =
          cholesky_of(fixture, form, TESSERA_LOWER, from_rows({{4, 2}, {2, 5}}));
      CHECK(difference(outcome.factors, from_rows({{2, 0}, {1, 2}})) == std::string());
      cholesky_of(fixture, form, TESSERA_LOWER, from_rows({{1, 2}, {2, 1}}))
          .expect(TESSERA_NOT_POSITIVE_DEFINITE, 2);
      cholesky_of(fixture, form, TESSERA_LOWER, Dense(0, 0)).expect(TESSERA_OK, 0);
      lu_of(fixture, form, Dense(3, 0)).expect(TESSERA_OK, 0);
      // Of equal candidates the first is the pivot.
      CHECK(lu_of(fixture, form, from_rows({{1}, {-2}, {2}})).pivots ==
            std::vector<std::int64_t>{2});
    }
    const Dense t = from_rows({{1, 0, 0}, {2, -1, 0}, {3, -2, 1}});
    System system(fixture, plain_form, t, from_rows({{-1}, {-1}, {0.5}}));
    require_ok(system.trtrs(TESSERA_LOWER, plain, TESSERA_NON_UNIT, nullptr));
    system.expect(t, from_rows({{-1}, {-1}, {1.5}}));
  }
}

TEST_CASE("info names the first column that fails") {
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  Rng rng;
  constexpr std::int64_t n = 27;
  in_every_form(fixture, [&](Form form) {
    for (const std::int64_t column :
         {std::int64_t{1}, rng.between(8, 9), rng.between(10, n - 1), n}) {
      CAPTURE(column);
      const tessera_uplo uplo = rng.uplo();
      Factored spoilt = known_cholesky(rng, form.type, uplo, n);
      const std::int64_t j = column - 1;
      spoilt.a(n - 1, n - 1) -= 100;
      spoilt.a(j, j) -= std::norm(spoilt.factors(j, j)) + rng.one_of<double>({0, 1, NAN});
      cholesky_of(fixture, form, uplo, spoilt.a).expect(TESSERA_NOT_POSITIVE_DEFINITE, column);

      const Factored singular = known_lu(rng, form.type, n + rng.between(0, 3), n, {column, n});
      const Outcome outcome = lu_of(fixture, form, singular.a);
      outcome.expect(TESSERA_SINGULAR, column);
      outcome.expect(singular);
    }
  });
}

TEST_CASE("a solve that fails leaves B as it was") {
  const Fixture fixture({{"tile", "8"}});
  Rng rng;
  const Dense b = random_integers(rng, TESSERA_F32, 20, 3);
  const Factored singular = known_lu(rng, TESSERA_F32, 20, 20, {12});
  std::vector<std::int64_t> pivots(20);
  std::int64_t info = 0;

  System general(fixture, plain_form, singular.a, b);
  CHECK(general.gesv(pivots.data(), &info) == TESSERA_SINGULAR);
  CHECK(std::exchange(info, 0) == 12);
  general.expect(singular.factors, b);
  CHECK(general.trtrs(TESSERA_UPPER, plain, TESSERA_NON_UNIT, &info) == TESSERA_SINGULAR);
  CHECK(info == 12);
  general.expect(singular.factors, b);
  CHECK(general.trtrs(TESSERA_LOWER, plain, TESSERA_UNIT, &info) == TESSERA_OK);
  CHECK(info == 0);

  System indefinite(fixture, plain_form, constant(20, 20, 1), b);
  CHECK(indefinite.posv(TESSERA_UPPER, &info) == TESSERA_NOT_POSITIVE_DEFINITE);
  CHECK(info == 2);
  CHECK(difference(op(indefinite.b), b) == std::string());

  const ResidentMatrix a(fixture, TESSERA_F32, singular.a), x(fixture, TESSERA_F32, b);
  start(tessera_matrix_lu, fixture, a);
  Outcome solved;
  solved.await(start(tessera_matrix_lu_solve, fixture, plain, a, x));
  solved.expect(TESSERA_SINGULAR, 12);
  // Pivots belong to the factors, and go with them.
  start(tessera_matrix_fill, fixture, scalar(1), a);
  CHECK(tessera_matrix_pivots(a, pivots.data()) == TESSERA_INVALID_ARGUMENT);
  CHECK(tessera_matrix_lu_solve(fixture.handle(), plain, a, x, nullptr) ==
        TESSERA_INVALID_ARGUMENT);
}

TEST_CASE("NaN, and pivots at both ends of the range") {
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  Rng rng;
  constexpr std::int64_t n = 21;
  in_every_form(fixture, [&](Form form) {
    const Format& format = format_of(form.type);
    // The reciprocals of the subnormal ones overflow.
    for (const int exponent : {format.max_exponent - 10, format.min_exponent - 11}) {
      CAPTURE(exponent);
      const double scale = std::ldexp(1, exponent);
      Factored known = known_lu(rng, form.type, n, n);
      known.factors = tabulate(
          n, n, [&](auto i, auto j) { return known.factors(i, j) * (i <= j ? scale : 1); });
      lu_of(fixture, form, scaled(scale, known.a)).expect(known);
      known = known_cholesky(rng, form.type, TESSERA_LOWER, n);
      known.factors = scaled(std::sqrt(scale), known.factors);
      cholesky_of(fixture, form, TESSERA_LOWER, scaled(scale, known.a)).expect(known);
    }

    Dense a = known_cholesky(rng, form.type, TESSERA_LOWER, n).a;
    a(17, 2) = NAN;
    cholesky_of(fixture, form, TESSERA_LOWER, a).expect(TESSERA_NOT_POSITIVE_DEFINITE, 18);
    for (const Dense& spoilt : {a, constant(n, n, NAN)}) {
      const Outcome outcome = lu_of(fixture, form, spoilt);
      CHECK(std::isnan(largest(outcome.factors)));
      for (std::int64_t j = 0; j < n; ++j) CHECK((outcome.pivots[j] > j && outcome.pivots[j] <= n));
    }
  });
}

TEST_CASE("the backward error of random matrices") {
  const std::int64_t n = edge() / 2;
  const Fixture fixture({{"tile", std::to_string(n / 4 + 1)}, {"split", "even"}});
  Rng rng;
  for (const tessera_type type : fixture.blas_types()) {
    const Form form{type, rng.layout(), rng.toss()};
    INFO(form.text());
    const auto expect_close = [&](Dense found, const Dense& a) {
      add(found, -1, a);
      CHECK(largest(found) <= 4 * n * unit_roundoff(type) * largest(a));
    };
    const Dense a = random_reals(rng, type, n + 5, n);
    const Outcome lu = lu_of(fixture, form, a);
    expect_close(from_lu(lu.factors, lu.pivots), a);
    // Complex pivots are chosen by |re| + |im|.
    const Dense l =
        tabulate(n + 5, n, [&](auto i, auto j) { return i > j ? lu.factors(i, j) : 0; });
    CHECK(largest(l) <= (is_complex(type) ? 1.415 : 1));

    const Dense gram = rounded(op(a, TESSERA_CONJUGATE_TRANSPOSE) * a, type);
    const Dense u = cholesky_of(fixture, form, TESSERA_UPPER, gram).factors;
    expect_close(op(u, TESSERA_CONJUGATE_TRANSPOSE) * u, gram);
  }
  fixture.expect_work_on_target();
}

TEST_SUITE_END();

TEST_CASE("a fault at any point of a factorisation" * doctest::test_suite("resident faults")) {
  const std::string kind = variable("CONFORMANCE_FAULT");
  Rng rng;
  int struck = 0;
  for (int nth = 1;; nth += 1 + nth / 2, ++struck) {
    const Fixture fixture({{"devices", rng.toss() ? "0:0" : "0:0,0:1"},
                           {"tile", "8"},
                           {"split", "even"},
                           {"log", "off"}});
    const Form form{TESSERA_F32, rng.layout(), struck % 3 == 2};
    INFO("call ", nth, " of kind ", kind, " fails, ", form.text());
    layer::fail(kind, nth);
    expect_known_factors(fixture, form, rng, 30, 30);
    if (!layer::disarm()) break;
  }
  CHECK(struck > 3);
}

TEST_CASE("a device that is gone for good" * doctest::test_suite("overlap")) {
  Rng rng;
  for (const int nth : {1, 12, 40}) {
    const Fixture fixture(
        {{"devices", "0:0,0:1"}, {"tile", "8"}, {"split", "even"}, {"log", "off"}});
    layer::aim("0:1");
    layer::fail("kernel", nth, layer::Spell::for_good);
    expect_known_factors(fixture, plain_form, rng, 50, 50);
    CHECK(layer::disarm());
    layer::aim("");
    CHECK(fixture.report().devices.at(1).failures == 0);
    CHECK(fixture.report().devices.at(2).failures > 0);
  }
}

}  // namespace conformance
