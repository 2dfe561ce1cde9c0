// The C++ wrapper of the resident calls and the factorisations hands each argument to its place.
#include <doctest/doctest.h>

#include "fixture.hpp"

namespace conformance {
namespace {

using Numbers = std::vector<double>;

// By rows.
template <class T>
tessera::Matrix<T> matrix_of(const tessera::Engine& engine, int rows, int columns,
                             const Numbers& values) {
  auto matrix = engine.matrix<T>(rows, columns);
  const auto entries = matrix.map(tessera::Access::write);
  for (int at = 0; at < rows * columns; ++at)
    entries(at / columns, at % columns) = static_cast<T>(values[at]);
  return matrix;
}

template <class T>
Numbers numbers_of(const tessera::Matrix<T>& matrix) {
  const auto entries = matrix.map(tessera::Access::read);
  Numbers values(matrix.rows() * matrix.columns());
  for (std::int64_t at = 0; at < std::ssize(values); ++at)
    values[at] = entries(at / matrix.columns(), at % matrix.columns());
  return values;
}

template <class Work>
std::pair<tessera_status, std::int64_t> failure_of(Work work) {
  try {
    work();
  } catch (const tessera::Error& error) {
    return {error.status(), error.info()};
  }
  return {TESSERA_OK, 0};
}

}  // namespace

TEST_SUITE_BEGIN("wrapper");

TEST_CASE("resident calls") {
  using tessera::Transpose;
  const tessera::Engine engine;
  const auto a = matrix_of<float>(engine, 2, 2, {1, 2, 3, 4}),
             row = matrix_of<float>(engine, 1, 2, {10, 20});
  auto c = engine.matrix<float>(2, 2);
  engine.fill(1, c);
  engine.gemm(Transpose::yes, Transpose::no, 2, a, a, -1, c);
  CHECK(numbers_of(c) == Numbers{19, 27, 27, 39});
  engine.add(2, a, -1, row, c);
  engine.hadamard(-1, c, a, c);
  CHECK(numbers_of(c) == Numbers{8, 32, 12, 48});
  engine.divide(c, -4, c);
  CHECK(numbers_of(c) == Numbers{-2, -8, -3, -12});

  auto narrow = engine.matrix<tessera::Half>(2, 2);
  auto down = engine.matrix<float>(2, 1), across = engine.matrix<float>(1, 2);
  auto norm = engine.matrix<double>(1, 1);
  engine.copy(Transpose::yes, a, narrow);
  engine.multiply(Transpose::no, Transpose::yes, 1, narrow, narrow, 0, c);
  engine.row_sums(narrow, down);
  engine.column_sums(narrow, across);
  const tessera::Event last = engine.norm(tessera::Norm::infinity, a, norm);
  engine.wait();
  CHECK(last.done());
  CHECK(numbers_of(c) == Numbers{10, 14, 14, 20});
  CHECK(numbers_of(down) == Numbers{4, 6});
  CHECK(numbers_of(across) == Numbers{3, 7});
  CHECK(numbers_of(norm) == Numbers{7});

  auto z = engine.matrix<std::complex<float>>(1, 1);
  engine.fill({1, 2}, z);
  engine.hadamard({0, 1}, z, z, z);
  CHECK(z.map()(0, 0) == std::complex<float>(-4, -3));

  const tessera::Kernel kernel = engine.kernel(R"(
    __kernel void k(TESSERA_TILE, TESSERA_RESULT(float, c), TESSERA_INPUT(float, a),
                    TESSERA_INPUT(double, b), char x, float y) {
      TESSERA_AT(c) = x * TESSERA_AT(a) + y * TESSERA_AT(b);
    })",
                                               "k");
  engine.place(c, tessera::Placement::pinned, "0:1");
  engine.prefetch(a);
  engine.apply(kernel, c, {a, norm}, std::int8_t{2}, 10.0F).wait();
  CHECK(numbers_of(c) == Numbers{72, 74, 76, 78});
  CHECK(c.describe().c_str() == doctest::Contains("pinned"));
  CHECK_THROWS_AS(engine.prefetch(a, "7:7"), tessera::Error);
}

TEST_CASE("resident level 3") {
  constexpr auto no = tessera::Transpose::no, yes = tessera::Transpose::yes;
  constexpr auto upper = tessera::Uplo::upper, lower = tessera::Uplo::lower;
  constexpr auto left = tessera::Side::left, right = tessera::Side::right;
  const tessera::Engine engine;
  const auto a = matrix_of<float>(engine, 2, 2, {1, 2, 3, 4}),
             b = matrix_of<float>(engine, 2, 2, {0, 1, -1, 2}),
             across = matrix_of<float>(engine, 1, 2, {10, -20}),
             down = matrix_of<float>(engine, 2, 1, {1, 2});
  auto c = engine.matrix<float>(2, 2), d = engine.matrix<float>(2, 2);
  const auto result_of = [&](const tessera::Event& event) {
    event.wait();
    Numbers found = numbers_of(c);
    engine.fill(1, c);
    return found;
  };
  engine.fill(1, c);
  CHECK(result_of(engine.gemm_fused(yes, no, 2, a, b, 3, c,
                                    {tessera::Activation::relu, &across, &down})) ==
        Numbers{8, 0, 7, 5});
  const std::array as{&a, &b}, bs{&b, &b};
  const std::array cs{&c, &d};
  CHECK(result_of(engine.gemm_batched(yes, no, 2, as.data(), bs.data(), 3, cs.data(), 2,
                                      {{}, &across})) == Numbers{7, -3, 5, 3});
  CHECK(numbers_of(d) == Numbers{12, -24, 6, -10});
  CHECK(result_of(engine.gemmt(upper, yes, no, 2, a, b, 3, c)) == Numbers{-3, 17, 1, 23});
  CHECK(result_of(engine.symm(left, upper, 2, a, b, 3, c)) == Numbers{-1, 13, -5, 23});
  CHECK(result_of(engine.syrk(lower, yes, 2, a, 3, c)) == Numbers{23, 1, 31, 43});
  CHECK(result_of(engine.syr2k(upper, no, 2, a, b, 3, c)) == Numbers{11, 17, 1, 23});
  CHECK(result_of(engine.trmm(right, lower, no, tessera::Diagonal::unit, 2, a, c)) ==
        Numbers{8, 2, 8, 2});

  using Z = std::complex<float>;
  auto x = engine.matrix<Z>(1, 1), y = engine.matrix<Z>(1, 1), z = engine.matrix<Z>(1, 1);
  engine.fill({1, 2}, x);
  engine.fill({3, 1}, y);
  engine.herk(lower, no, 2, x, 0, z);
  CHECK(z.map()(0, 0) == Z(10));
  engine.her2k(lower, no, {0, 1}, x, y, 3, z);
  CHECK(z.map()(0, 0) == Z(20));
  engine.hemm(left, lower, {0, 1}, x, y, 2, z);
  CHECK(z.map()(0, 0) == Z(39, 3));
}

TEST_CASE("resident factorisations") {
  using tessera::Transpose;
  using tessera::Uplo;
  const tessera::Engine engine;
  auto a = matrix_of<double>(engine, 2, 2, {4, 2, 2, 5}),
       b = matrix_of<double>(engine, 2, 1, {8, 12});
  engine.cholesky(Uplo::upper, a);
  engine.cholesky_solve(Uplo::upper, a, b);
  CHECK(numbers_of(b) == Numbers{1, 2});
  engine.trsm(tessera::Side::left, Uplo::upper, Transpose::yes, tessera::Diagonal::unit, a, b);
  CHECK(numbers_of(b) == Numbers{1, 1});

  a = matrix_of<double>(engine, 2, 2, {1, 2, 2, 0});
  engine.lu(a);
  engine.lu_solve(Transpose::no, a, b);
  CHECK(a.pivots() == std::vector<std::int64_t>{2, 2});
  CHECK(numbers_of(b) == Numbers{0.5, 0.25});

  engine.fill(1, a);
  const tessera::Event singular = engine.lu(a);
  CHECK(singular.info() == 2);
  CHECK(failure_of([&] { singular.wait(); }) ==
        std::pair<tessera_status, std::int64_t>(TESSERA_SINGULAR, 2));
}

TEST_CASE("factorisations in the caller's memory") {
  constexpr auto rows = tessera::Layout::row_major;
  constexpr auto lower = tessera::Uplo::lower;
  const tessera::Engine engine;
  // Rows of three, so that no two of the sizes are equal.
  const Numbers spd{4, 2, -9, 2, 5, -9}, factor{2, 2, -9, 1, 2, -9}, general{1, 2, -9, 2, 2, -9},
      x{1, 2};
  Numbers a = spd, b{8, 12}, solution(2);
  std::int64_t pivots[2];
  CHECK(engine.posv_mixed(rows, lower, 2, 1, a.data(), 3, b.data(), 1, solution.data(), 1) == 0);
  CHECK(std::exchange(solution, {0, 0}) == x);
  engine.posv(rows, lower, 2, 1, a.data(), 3, b.data(), 1);
  CHECK(std::exchange(a, spd) == factor);
  CHECK(std::exchange(b, {8, 12}) == x);
  engine.potrf(rows, lower, 2, a.data(), 3);
  engine.potrs(rows, lower, 2, 1, a.data(), 3, b.data(), 1);
  CHECK(std::exchange(b, {4, 4}) == x);
  engine.trtrs(rows, lower, tessera::Transpose::yes, tessera::Diagonal::non_unit, 2, 1, a.data(), 3,
               b.data(), 1);
  CHECK(std::exchange(b, {5, 6}) == x);

  a = general;
  CHECK(engine.gesv_mixed(rows, 2, 1, a.data(), 3, b.data(), 1, solution.data(), 1) == 0);
  CHECK(solution == x);
  engine.gesv(rows, 2, 1, a.data(), 3, pivots, b.data(), 1);
  CHECK(std::exchange(b, {5, 6}) == x);
  a = general;
  engine.getrf(rows, 2, 2, a.data(), 3, pivots);
  engine.getrs(rows, tessera::Transpose::no, 2, 1, a.data(), 3, pivots, b.data(), 1);
  CHECK(b == x);

  a = general;
  CHECK(failure_of([&] { engine.potrf(rows, lower, 2, a.data(), 3); }) ==
        std::pair<tessera_status, std::int64_t>(TESSERA_NOT_POSITIVE_DEFINITE, 2));
}

TEST_SUITE_END();

}  // namespace conformance
