// Sizes at the ends of what is possible: the thinnest products, very many matrices, the finest
// tiles.
#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <memory>

#include "conformance/product.hpp"
#include "support/layer/layer.hpp"

namespace conformance {
namespace {

using Int = std::int64_t;

constexpr tessera_layout by_columns = TESSERA_COLUMN_MAJOR;
constexpr tessera_transpose as_it_is = TESSERA_NO_TRANSPOSE;
constexpr double unit = 1;
constexpr double nought = 0;

bool all_are(const std::vector<double>& values, Int expected) {
  return std::ranges::count(values, static_cast<double>(expected)) == std::ssize(values);
}

// A resident matrix of ones.
class Ones {
 public:
  Ones(const Fixture& fixture, Int rows, Int columns) {
    require_ok(
        tessera_matrix_create(fixture.handle(), TESSERA_F64, by_columns, rows, columns, &handle_));
    std::fill_n(map(TESSERA_WRITE), rows * columns, 1.0);
    require_ok(tessera_matrix_unmap(handle_));
  }
  Ones(const Ones&) = delete;
  Ones& operator=(const Ones&) = delete;
  ~Ones() { tessera_matrix_destroy(handle_); }

  [[nodiscard]] tessera_matrix* handle() const { return handle_; }
  [[nodiscard]] double first() const {
    const double value = *map(TESSERA_READ);
    require_ok(tessera_matrix_unmap(handle_));
    return value;
  }
  [[nodiscard]] tessera_status become_product(const Fixture& fixture, const Ones& a,
                                              const Ones& b) const {
    return tessera_matrix_multiply(fixture.handle(), as_it_is, as_it_is, {1, 0}, a.handle_,
                                   b.handle_, {0, 0}, handle_, nullptr);
  }

 private:
  [[nodiscard]] double* map(tessera_access access) const {
    void* data = nullptr;
    Int stride = 0;
    require_ok(tessera_matrix_map(handle_, access, &data, &stride));
    return static_cast<double*>(data);
  }

  tessera_matrix* handle_ = nullptr;
};

void expect_peak_within(const Fixture& fixture, Int bytes) {
  fixture.expect_work_on_target();
  CHECK(fixture.report().total(&Device::peak_bytes) <= bytes);
}

}  // namespace

TEST_SUITE_BEGIN("extremes");

TEST_CASE("a thin product takes less device memory than its inputs") {
  constexpr Int deep = 600'000;
  for (const auto& [m, n] : {std::pair<Int, Int>{1, 1}, {3, 2}, {1, 9}}) {
    INFO(m, " by ", n);
    const Fixture fixture;
    const std::vector<double> a(m * deep, 1), b(deep * n, 1);
    std::vector<double> c(m * n);
    require_ok(tessera_dgemm(fixture.handle(), by_columns, as_it_is, as_it_is, m, n, deep, 1,
                             a.data(), m, b.data(), deep, 0, c.data(), m));
    CHECK(all_are(c, deep));
    expect_peak_within(fixture, 8 * deep * (m + n));
  }

  const std::vector<double> row(deep, 1);
  std::vector<double> result(1);
  const Fixture of_rank_k;
  require_ok(tessera_syrk(of_rank_k.handle(), TESSERA_F64, by_columns, TESSERA_LOWER, as_it_is, 1,
                          deep, &unit, row.data(), 1, &nought, result.data(), 1));
  CHECK(all_are(result, deep));
  expect_peak_within(of_rank_k, 8 * deep);
}

TEST_CASE("so does a batch of the smallest products") {
  constexpr Int count = 1'000'000;
  const Fixture fixture({{"device-memory", "1GiB"}});
  const std::vector<double> a(count, 1);
  std::vector<double> c(count);
  require_ok(tessera_gemm_strided_batched(fixture.handle(), TESSERA_F64, by_columns, as_it_is,
                                          as_it_is, 1, 1, 1, &unit, a.data(), 1, 1, a.data(), 1, 1,
                                          &nought, c.data(), 1, 1, count, nullptr));
  CHECK(all_are(c, 1));
  // A few tasks of at most 24 MiB, whatever the count.
  expect_peak_within(fixture, Int{3} * 24 << 20);
}

TEST_CASE("a thin resident product takes at most twice its inputs") {
  constexpr Int deep = 600'000;
  const Fixture fixture;
  const Ones a(fixture, 1, deep), b(fixture, deep, 1), c(fixture, 1, 1);
  require_ok(c.become_product(fixture, a, b));
  CHECK(c.first() == deep);
  expect_peak_within(fixture, 2 * (2 * 8 * deep));
}

TEST_CASE("many small matrices do not make as many allocations of shared memory") {
  const Fixture fixture;
  std::deque<Ones> matrices;
  for (int made = 0; made < 1500; ++made) matrices.emplace_back(fixture, 3, 3);
  // Products of those that came in time and those that did not, into either.
  const auto product_is_right = [&](std::size_t a, std::size_t b, std::size_t c) {
    require_ok(matrices[c].become_product(fixture, matrices[a], matrices[b]));
    return matrices[c].first() == 3;
  };
  CHECK(product_is_right(0, 1499, 1));
  CHECK(product_is_right(0, 1499, 1498));
  CHECK(product_is_right(1499, 1499, 1497));
  fixture.expect_work_on_target();
  CHECK(layer::live_handles()["svm"] < 1100);
}

TEST_CASE("tiles that would make billions of tasks are refused at once") {
  constexpr Int n = 1001;
  const Fixture fixture({{"tile", "1"}});
  tessera_engine* engine = fixture.handle();
  const std::vector<double> a(n * n, 1);
  std::vector<double> c(n * n, 7);
  std::vector<Int> pivots(n);
  const auto check_refused = [&](tessera_status status, const char* what) {
    CHECK(status == TESSERA_INVALID_SETTING);
    const std::string error = tessera_last_error();
    INFO(error);
    CHECK(error.find(what) != std::string::npos);
    CHECK(error.find("raise tile") != std::string::npos);
    CHECK(all_are(c, 7));
  };
  const char* const tasks = "tasks of this call, but below an edge of 128 the limit is 10000000";
  check_refused(tessera_dgemm(engine, by_columns, as_it_is, as_it_is, n, n, n, 1, a.data(), n,
                              a.data(), n, 2, c.data(), n),
                tasks);
  check_refused(tessera_syr2k(engine, TESSERA_F64, by_columns, TESSERA_LOWER, as_it_is, n, n, &unit,
                              a.data(), n, a.data(), n, &nought, c.data(), n),
                tasks);
  check_refused(tessera_trsm(engine, TESSERA_F64, by_columns, TESSERA_LEFT, TESSERA_LOWER, as_it_is,
                             TESSERA_UNIT, n, n, &unit, a.data(), n, c.data(), n),
                tasks);
  check_refused(tessera_gemm_strided_batched(engine, TESSERA_F64, by_columns, as_it_is, as_it_is,
                                             20, 20, 20, &unit, a.data(), 20, 400, a.data(), 20,
                                             400, &nought, c.data(), 20, 400, 2500, nullptr),
                tasks);
  check_refused(
      tessera_potrf(engine, TESSERA_F64, by_columns, TESSERA_LOWER, n, c.data(), n, nullptr),
      tasks);
  check_refused(
      tessera_getrf(engine, TESSERA_F64, by_columns, n, n, c.data(), n, pivots.data(), nullptr),
      tasks);
  tessera_matrix* matrix = nullptr;
  check_refused(tessera_matrix_create(engine, TESSERA_F64, by_columns, n, n, &matrix),
                "tiles of one matrix, but below an edge of 128 the limit is 1000000");
  CHECK(fixture.report().total(&Device::tasks) == 0);

  const auto unwritten = [&](Int rows, Int columns) {
    tessera_matrix* made = nullptr;
    require_ok(tessera_matrix_create(engine, TESSERA_F64, by_columns, rows, columns, &made));
    return std::unique_ptr<tessera_matrix, decltype(&tessera_matrix_destroy)>(
        made, tessera_matrix_destroy);
  };
  const auto factor = unwritten(220, 220);
  const auto result = unwritten(220, 220);
  check_refused(tessera_matrix_multiply(engine, as_it_is, as_it_is, {1, 0}, factor.get(),
                                        factor.get(), {0, 0}, result.get(), nullptr),
                tasks);
}

TEST_SUITE_END();

}  // namespace conformance
