// Misuse of resident matrices, events and factorisations is refused by name, and changes nothing.
#include <doctest/doctest.h>

#include "resident_matrix.hpp"

namespace conformance {
namespace {

using doctest::Contains;
using Handles = std::vector<tessera_matrix*>;

constexpr tessera_scalar unity{1, 0};
constexpr tessera_uplo lower_part = TESSERA_LOWER;

// A call that is right for f32 matrices of these shapes.
struct Usage {
  const char* name;
  std::vector<std::pair<int, int>> shapes;
  tessera_status (*call)(tessera_engine*, const Handles&);
};

const Usage usages[] = {
    {"multiply",
     {{4, 3}, {3, 5}, {4, 5}},
     [](auto e, auto& x) {
       return tessera_matrix_multiply(e, plain, plain, unity, x[0], x[1], unity, x[2], nullptr);
     }},
    {"batch",
     {{4, 3}, {3, 5}, {4, 5}, {2, 6}, {6, 7}, {2, 7}},
     [](auto e, auto& x) {
       const Handles a{x[0], x[3]}, b{x[1], x[4]}, c{x[2], x[5]};
       return tessera_matrix_multiply_batched(e, plain, plain, unity, a.data(), b.data(), unity,
                                              c.data(), 2, nullptr, nullptr);
     }},
    {"gemmt",
     {{4, 3}, {3, 4}, {4, 4}},
     [](auto e, auto& x) {
       return tessera_matrix_gemmt(e, lower_part, plain, plain, unity, x[0], x[1], unity, x[2],
                                   nullptr);
     }},
    {"symm",
     {{4, 4}, {4, 3}, {4, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_symm(e, TESSERA_LEFT, lower_part, unity, x[0], x[1], unity, x[2],
                                  nullptr);
     }},
    {"hemm",
     {{3, 3}, {4, 3}, {4, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_hemm(e, TESSERA_RIGHT, lower_part, unity, x[0], x[1], unity, x[2],
                                  nullptr);
     }},
    {"syrk",
     {{4, 3}, {4, 4}},
     [](auto e, auto& x) {
       return tessera_matrix_syrk(e, lower_part, plain, unity, x[0], unity, x[1], nullptr);
     }},
    {"herk",
     {{4, 3}, {3, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_herk(e, lower_part, TESSERA_CONJUGATE_TRANSPOSE, 1, x[0], 1, x[1],
                                  nullptr);
     }},
    {"syr2k",
     {{4, 3}, {4, 3}, {4, 4}},
     [](auto e, auto& x) {
       return tessera_matrix_syr2k(e, lower_part, plain, unity, x[0], x[1], unity, x[2], nullptr);
     }},
    {"her2k",
     {{4, 3}, {4, 3}, {3, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_her2k(e, lower_part, TESSERA_CONJUGATE_TRANSPOSE, unity, x[0], x[1], 1,
                                   x[2], nullptr);
     }},
    {"trmm",
     {{4, 4}, {4, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_trmm(e, TESSERA_LEFT, lower_part, plain, TESSERA_UNIT, unity, x[0],
                                  x[1], nullptr);
     }},
    {"fill",
     {{4, 3}},
     [](auto e, auto& x) { return tessera_matrix_fill(e, unity, x[0], nullptr); }},
    {"copy",
     {{4, 3}, {3, 4}},
     [](auto e, auto& x) {
       return tessera_matrix_copy(e, TESSERA_TRANSPOSE, x[0], x[1], nullptr);
     }},
    {"add",
     {{4, 3}, {1, 3}, {4, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_add(e, unity, x[0], unity, x[1], x[2], nullptr);
     }},
    {"hadamard",
     {{4, 1}, {4, 3}, {4, 3}},
     [](auto e, auto& x) { return tessera_matrix_hadamard(e, unity, x[0], x[1], x[2], nullptr); }},
    {"row sums",
     {{4, 3}, {4, 1}},
     [](auto e, auto& x) { return tessera_matrix_row_sums(e, x[0], x[1], nullptr); }},
    {"column sums",
     {{4, 3}, {1, 3}},
     [](auto e, auto& x) { return tessera_matrix_column_sums(e, x[0], x[1], nullptr); }},
    {"norm",
     {{4, 3}, {1, 1}},
     [](auto e, auto& x) { return tessera_matrix_norm(e, TESSERA_NORM_MAX, x[0], x[1], nullptr); }},
    {"cholesky",
     {{4, 4}},
     [](auto e, auto& x) { return tessera_matrix_cholesky(e, lower_part, x[0], nullptr); }},
    {"cholesky solve",
     {{4, 4}, {4, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_cholesky_solve(e, lower_part, x[0], x[1], nullptr);
     }},
    {"lu", {{4, 3}}, [](auto e, auto& x) { return tessera_matrix_lu(e, x[0], nullptr); }},
    {"lu solve",
     {{4, 4}, {4, 3}},
     [](auto e, auto& x) { return tessera_matrix_lu_solve(e, plain, x[0], x[1], nullptr); }},
    {"trsm",
     {{3, 3}, {4, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_trsm(e, TESSERA_RIGHT, lower_part, plain, TESSERA_UNIT, x[0], x[1],
                                  nullptr);
     }},
    {"place",
     {{4, 3}},
     [](auto e, auto& x) {
       return tessera_matrix_place(e, x[0], TESSERA_REPLICATED, nullptr, nullptr);
     }},
    {"prefetch",
     {{4, 3}},
     [](auto e, auto& x) { return tessera_matrix_prefetch(e, x[0], "host", nullptr); }},
};

bool is_among(const Usage& usage, const std::vector<std::string>& names) {
  return std::ranges::count(names, usage.name) > 0;
}

}  // namespace

TEST_SUITE_BEGIN("misuse");

TEST_CASE("a wrong matrix in any place of any call") {
  const Fixture fixture, other;
  for (const Usage& usage : usages) {
    std::vector<ResidentMatrix> matrices;
    matrices.reserve(usage.shapes.size());
    for (const auto& [m, n] : usage.shapes) {
      matrices.emplace_back(fixture, TESSERA_F32,
                            tabulate(m, n, [](auto i, auto j) { return i == j; }));
    }
    if (is_among(usage, {"lu solve"})) start(tessera_matrix_lu, fixture, matrices[0]);
    const Handles right(matrices.begin(), matrices.end());
    for (std::size_t at = 0; at < right.size(); ++at) {
      INFO(std::string(usage.name), ", matrix ", at);
      const auto refusal = [&](tessera_matrix* wrong) {
        Handles handles = right;
        handles[at] = wrong;
        return message_of(usage.call(fixture.handle(), handles));
      };
      const auto [m, n] = usage.shapes[at];
      CHECK(refusal(nullptr) == Contains("null"));
      CHECK(refusal(ResidentMatrix(other, TESSERA_F32, m, n)) == Contains("engine"));
      tessera_matrix* const destroyed = ResidentMatrix(fixture, TESSERA_F32, m, n);
      // A new matrix must not bring the old handle back to life.
      const ResidentMatrix successor(fixture, TESSERA_F32, m, n);
      CHECK(refusal(destroyed) == Contains("destroyed"));

      void* data = nullptr;
      std::int64_t stride = 0;
      require_ok(tessera_matrix_map(right[at], TESSERA_READ, &data, &stride));
      CHECK(refusal(right[at]) == Contains("mapped"));
      require_ok(tessera_matrix_unmap(right[at]));

      if (is_among(usage, {"fill", "place", "prefetch", "lu"}) ||
          (is_among(usage, {"norm"}) && at == 0))
        continue;
      const ResidentMatrix misshapen(fixture, TESSERA_F32, 17, 19),
          mistyped(fixture, TESSERA_C64, m, n);
      if (is_among(usage, {"lu solve"}) && at == 0) {
        start(tessera_matrix_lu, fixture, misshapen);
        start(tessera_matrix_lu, fixture, mistyped);
      }
      const std::string shape = refusal(misshapen).c_str();
      CHECK_MESSAGE((shape.find("17") != shape.npos || shape.find("19") != shape.npos), shape);
      if (is_among(usage, {"cholesky"}) || (is_among(usage, {"copy"}) && at == 1)) continue;
      CHECK(refusal(mistyped) == Contains("c64"));
    }
    INFO(std::string(usage.name));
    CHECK(message_of(usage.call(nullptr, right)) == Contains("null"));
    for (const ResidentMatrix& matrix : matrices) {
      const Dense found = matrix.read();
      CHECK(difference(found, tabulate(found.rows, found.columns,
                                       [](auto i, auto j) { return i == j; })) == std::string());
    }
    CHECK(usage.call(fixture.handle(), right) == TESSERA_OK);
  }
}

TEST_CASE("wrong flags, scalars, devices and aliases") {
  const Fixture fixture;
  tessera_engine* const e = fixture.handle();
  const ResidentMatrix a(fixture, TESSERA_F32, 4, 4), c(fixture, TESSERA_F32, 4, 4),
      one(fixture, TESSERA_F32, 1, 1), narrow(fixture, TESSERA_F16, 4, 4);
  tessera_event* event = nullptr;
  const auto expect = [&](const char* named, auto function, const auto&... arguments) {
    CHECK(message_of(function(e, arguments..., &event)) == Contains(named));
    CHECK(event == nullptr);
  };
  constexpr tessera_scalar imaginary{0, 1};
  expect("114", tessera_matrix_multiply, 114, plain, unity, a, a, unity, c);
  expect("110", tessera_matrix_multiply, plain, 110, unity, a, a, unity, c);
  expect("alpha", tessera_matrix_multiply, plain, plain, imaginary, a, a, unity, c);
  expect("beta", tessera_matrix_multiply, plain, plain, unity, a, a, imaginary, c);
  expect("C", tessera_matrix_multiply, plain, plain, unity, c, a, unity, c);
  expect("C", tessera_matrix_multiply, plain, plain, unity, a, c, unity, c);
  expect("f16", tessera_matrix_multiply, plain, plain, unity, a, a, unity, narrow);
  expect("imaginary", tessera_matrix_fill, imaginary, c);
  expect("beta", tessera_matrix_add, unity, a, imaginary, a, c);
  expect("alpha", tessera_matrix_hadamard, imaginary, a, a, c);
  expect("same matrix", tessera_matrix_copy, TESSERA_TRANSPOSE, a, a);
  expect("77", tessera_matrix_copy, 77, a, c);
  expect("77", tessera_matrix_norm, 77, a, one);
  expect("77", tessera_matrix_cholesky, 77, a);
  expect("f16", tessera_matrix_cholesky, lower_part, narrow);
  expect("f16", tessera_matrix_lu, narrow);
  expect("B", tessera_matrix_cholesky_solve, lower_part, a, a);
  expect("tessera_matrix_lu", tessera_matrix_lu_solve, plain, a, c);
  expect("77", tessera_matrix_trsm, 77, lower_part, plain, TESSERA_UNIT, a, c);
  expect("77", tessera_matrix_trsm, TESSERA_LEFT, lower_part, plain, 77, a, c);
  expect("B", tessera_matrix_trsm, TESSERA_LEFT, lower_part, plain, TESSERA_UNIT, a, a);
  expect("77", tessera_matrix_place, a, 77, nullptr);
  expect("device", tessera_matrix_place, a, TESSERA_PINNED, nullptr);
  expect("device", tessera_matrix_place, a, TESSERA_REPLICATED, "host");
  expect("7:7", tessera_matrix_place, a, TESSERA_PINNED, "7:7");
  expect("7:7", tessera_matrix_prefetch, a, "7:7");
  CHECK(whereabouts(a).placement == "automatic");
  CHECK(fixture.report().total(&Device::tasks) == 0);
}

TEST_CASE("wrong flags, scalars, epilogues and aliases of level 3") {
  const Fixture fixture, other;
  const ResidentMatrix a(fixture, TESSERA_F32, 4, 4), c(fixture, TESSERA_F32, 4, 4),
      row(fixture, TESSERA_F32, 1, 4), wide_row(fixture, TESSERA_F64, 1, 4),
      foreign_row(other, TESSERA_F32, 1, 4), h(fixture, TESSERA_F16, 4, 4),
      hc(fixture, TESSERA_F16, 4, 4), z(fixture, TESSERA_C64, 4, 4), zc(fixture, TESSERA_C64, 4, 4);
  tessera_event* event = nullptr;
  const auto expect = [&](const char* named, auto function, const auto&... arguments) {
    CHECK(message_of(function(fixture.handle(), arguments..., &event)) == Contains(named));
    CHECK(event == nullptr);
  };
  constexpr tessera_scalar imaginary{0, 1};
  constexpr tessera_side left = TESSERA_LEFT;
  expect("77", tessera_matrix_gemmt, 77, plain, plain, unity, a, a, unity, c);
  expect("same matrix", tessera_matrix_gemmt, lower_part, plain, plain, unity, a, c, unity, c);
  expect("f16", tessera_matrix_gemmt, lower_part, plain, plain, unity, h, h, unity, hc);
  expect("f16", tessera_matrix_gemmt, lower_part, plain, plain, unity, h, h, unity, c);
  expect("77", tessera_matrix_symm, 77, lower_part, unity, a, a, unity, c);
  expect("77", tessera_matrix_hemm, left, 77, unity, a, a, unity, c);
  expect("same matrix", tessera_matrix_symm, left, lower_part, unity, c, a, unity, c);
  expect("f16", tessera_matrix_symm, left, lower_part, unity, h, h, unity, c);
  expect("77", tessera_matrix_syrk, lower_part, 77, unity, a, unity, c);
  expect("alpha", tessera_matrix_syrk, lower_part, plain, imaginary, a, unity, c);
  expect("same matrix", tessera_matrix_syrk, lower_part, plain, unity, c, unity, c);
  expect("f16", tessera_matrix_syrk, lower_part, plain, unity, h, unity, c);
  expect("trans", tessera_matrix_syrk, lower_part, TESSERA_CONJUGATE_TRANSPOSE, unity, z, unity,
         zc);
  expect("trans", tessera_matrix_herk, lower_part, TESSERA_TRANSPOSE, 1, z, 1, zc);
  expect("beta", tessera_matrix_syr2k, lower_part, plain, unity, a, a, imaginary, c);
  expect("same matrix", tessera_matrix_her2k, lower_part, plain, unity, z, zc, 1, zc);
  expect("77", tessera_matrix_trmm, left, lower_part, plain, 77, unity, a, c);
  expect("same matrix", tessera_matrix_trmm, left, lower_part, plain, TESSERA_UNIT, unity, c, c);
  expect("f16", tessera_matrix_trmm, left, lower_part, plain, TESSERA_UNIT, unity, h, hc);

  const auto expect_fused = [&](const char* named, const tessera_matrix_epilogue& epilogue,
                                tessera_matrix* x, tessera_matrix* b, tessera_matrix* result) {
    expect(named, tessera_matrix_multiply_fused, plain, plain, unity, x, b, unity, result,
           &epilogue);
  };
  constexpr std::size_t size = sizeof(tessera_matrix_epilogue);
  const ResidentMatrix other_row(fixture, TESSERA_F32, 1, 4);
  expect_fused("size", {1, nullptr, nullptr, 0}, a, a, c);
  expect_fused("77", {size, nullptr, nullptr, 77}, a, a, c);
  expect_fused("row_bias is 1 by 4", {size, nullptr, row, 0}, a, a, c);
  expect_fused("column_bias is 4 by 4", {size, a, nullptr, 0}, a, a, c);
  expect_fused("f64", {size, wide_row, nullptr, 0}, a, a, c);
  expect_fused("engine", {size, foreign_row, nullptr, 0}, a, a, c);
  expect_fused("same matrix", {size, row, nullptr, 0}, other_row, a, row);
  expect_fused("real type", {size, nullptr, nullptr, TESSERA_RELU}, z, z, zc);

  const auto expect_batch = [&](const char* named, const Handles& x, const Handles& results) {
    expect(named, tessera_matrix_multiply_batched, plain, plain, unity, x.data(), x.data(), unity,
           results.data(), x.size(), nullptr);
  };
  expect_batch("null", {a}, {});
  expect_batch("product 1", {a, c}, {c, c});
  expect_batch("c64", {a, z}, {c, zc});
  CHECK(fixture.report().total(&Device::tasks) == 0);
}

TEST_CASE("handles that have been destroyed") {
  const Fixture fixture;
  const ResidentMatrix c(fixture, TESSERA_F32, 2, 2);
  tessera_matrix* const matrix = ResidentMatrix(fixture, TESSERA_F32, 2, 2);
  tessera_event* const event = start(tessera_matrix_fill, fixture, unity, c).handle();
  void* data = nullptr;
  char* json = nullptr;
  std::int64_t numbers[2];
  int done = 0;
  const auto expect = [](const char* named, tessera_status status) {
    CHECK(message_of(status) == Contains(named));
  };
  expect("destroyed", tessera_matrix_map(matrix, TESSERA_READ, &data, numbers));
  expect("destroyed", tessera_matrix_unmap(matrix));
  expect("destroyed", tessera_matrix_describe(matrix, &json));
  expect("destroyed", tessera_matrix_pivots(matrix, numbers));
  expect("destroyed", tessera_matrix_destroy(matrix));
  expect("destroyed", tessera_event_wait(event));
  expect("destroyed", tessera_event_query(event, &done));
  expect("destroyed", tessera_event_info(event, numbers));
  expect("destroyed", tessera_event_destroy(event));

  const tessera::Event live = start(tessera_matrix_lu, fixture, c);
  expect("null", tessera_event_wait(nullptr));
  expect("null", tessera_event_query(live.handle(), nullptr));
  expect("null", tessera_event_info(live.handle(), nullptr));
  expect("null", tessera_matrix_pivots(c, nullptr));
  expect("null", tessera_matrix_describe(c, nullptr));
  expect("null", tessera_engine_wait(nullptr));
  // One kind of handle does not pass for another.
  expect("matrix", tessera_matrix_unmap(reinterpret_cast<tessera_matrix*>(live.handle())));
}

TEST_CASE("wrong arguments of the factorisations") {
  const Fixture fixture;
  float a[9] = {1, 0, 0, 0, 1, 0, 0, 0, 1}, b[6] = {1, 2, 3, 4, 5, 6};
  std::int64_t pivots[] = {1, 4, 3};
  constexpr tessera_layout columns = TESSERA_COLUMN_MAJOR;
  const auto expect = [&](const char* named, auto function, auto... arguments) {
    CHECK(message_of(function(fixture.handle(), arguments...)) == Contains(named));
  };
  expect("type is 5", tessera_potrf, TESSERA_F16, columns, TESSERA_LOWER, 3, a, 3, nullptr);
  expect("layout is 0", tessera_potrf, TESSERA_F32, 0, TESSERA_LOWER, 3, a, 3, nullptr);
  expect("uplo is 0", tessera_potrf, TESSERA_F32, columns, 0, 3, a, 3, nullptr);
  expect("n is -1", tessera_potrf, TESSERA_F32, columns, TESSERA_LOWER, -1, a, 3, nullptr);
  expect("lda is 2", tessera_potrf, TESSERA_F32, columns, TESSERA_LOWER, 3, a, 2, nullptr);
  expect("null", tessera_potrf, TESSERA_F32, columns, TESSERA_LOWER, 3, nullptr, 3, nullptr);
  expect("nrhs is -1", tessera_potrs, TESSERA_F32, columns, TESSERA_LOWER, 3, -1, a, 3, b, 3);
  expect("ldb is 2", tessera_posv, TESSERA_F32, columns, TESSERA_LOWER, 3, 2, a, 3, b, 2, nullptr);
  expect("overlap", tessera_posv, TESSERA_F32, columns, TESSERA_LOWER, 3, 2, a, 3, a, 3, nullptr);
  expect("m is -1", tessera_getrf, TESSERA_F32, columns, -1, 3, a, 3, pivots, nullptr);
  expect("lda is 2", tessera_getrf, TESSERA_F32, TESSERA_ROW_MAJOR, 2, 3, a, 2, pivots, nullptr);
  expect("ipiv", tessera_getrf, TESSERA_F32, columns, 3, 3, a, 3, nullptr, nullptr);
  expect("ipiv", tessera_getrs, TESSERA_F32, columns, plain, 3, 2, a, 3, pivots, b, 3);
  expect("null", tessera_gesv, TESSERA_F32, columns, 3, 2, a, 3, pivots, nullptr, 3, nullptr);
  expect("diagonal is 0", tessera_trtrs, TESSERA_F32, columns, TESSERA_LOWER, plain, 0, 3, 2, a, 3,
         b, 3, nullptr);
  expect("type is 1", tessera_gesv_mixed, TESSERA_F32, columns, 3, 1, a, 3, b, 3, b + 3, 3, nullptr,
         nullptr);
  expect("ldx is 1", tessera_gesv_mixed, TESSERA_F64, columns, 2, 0, a, 2, b, 2, nullptr, 1,
         nullptr, nullptr);
  CHECK(std::ranges::equal(b, std::array<float, 6>{1, 2, 3, 4, 5, 6}));
  CHECK(pivots[1] == 4);
}

TEST_SUITE_END();

}  // namespace conformance
