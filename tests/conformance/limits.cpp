// Products beyond a device's memory and beyond 32-bit offsets, and the host memory that they take.
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "product.hpp"

namespace conformance {
namespace {

// Three lines of three elements, so far apart that only their own pages may be touched.
template <class T>
class Sparse {
 public:
  explicit Sparse(std::int64_t stride)
      : stride_(stride),
        bytes_((2 * stride + 4) * sizeof(T)),
        data_(
            mmap(nullptr, bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    REQUIRE(data_ != MAP_FAILED);
    for (int line = 0; line < 3; ++line) {
      char* start = reinterpret_cast<char*>(&at(line, 0));
      const std::size_t lead = reinterpret_cast<std::uintptr_t>(start) % getpagesize();
      REQUIRE(mprotect(start - lead, lead + 4 * sizeof(T), PROT_READ | PROT_WRITE) == 0);
      at(line, 3) = -777;
    }
  }
  Sparse(const Sparse&) = delete;
  Sparse& operator=(const Sparse&) = delete;
  ~Sparse() { munmap(data_, bytes_); }

  [[nodiscard]] T& at(int line, int place) const {
    return static_cast<T*>(data_)[line * stride_ + place];
  }

 private:
  std::int64_t stride_;
  std::size_t bytes_;
  void* data_;
};

template <class T, class Gemm>
void multiply_sparse(const Fixture& fixture, Gemm gemm, std::int64_t ld, bool transposed) {
  INFO("leading dimension ", ld, ", element size ", sizeof(T), ", transposed ", transposed);
  const Sparse<T> a(ld), b(ld), c(ld);
  for (int i = 0; i < 9; ++i) {
    a.at(i / 3, i % 3) = static_cast<T>(i + 1);
    b.at(i / 3, i % 3) = static_cast<T>(i * i % 7);
    c.at(i / 3, i % 3) = static_cast<T>(i);
  }
  const tessera_transpose op = transposed ? TESSERA_TRANSPOSE : TESSERA_NO_TRANSPOSE;
  require_ok(gemm(fixture.handle(), TESSERA_COLUMN_MAJOR, op, op, 3, 3, 3, 1, &a.at(0, 0), ld,
                  &b.at(0, 0), ld, 2, &c.at(0, 0), ld));
  for (int j = 0; j < 3; ++j) {
    for (int i = 0; i < 3; ++i) {
      auto expected = static_cast<T>(2 * (3 * j + i));
      for (int l = 0; l < 3; ++l) {
        expected += transposed ? a.at(i, l) * b.at(l, j) : a.at(l, i) * b.at(j, l);
      }
      CHECK(c.at(j, i) == expected);
    }
    CHECK(c.at(j, 3) == -777);
  }
}

void expect_within(const Fixture& fixture, std::int64_t budget) {
  fixture.expect_work_on_every_target();
  for (const Device& device : fixture.report().used()) {
    if (device.id == "host") continue;
    CHECK(device.peak_bytes > 0);
    CHECK(device.peak_bytes <= budget);
  }
}

}  // namespace

TEST_CASE("offsets past 32 bits" * doctest::test_suite("gemm")) {
  const Fixture fixture;
  for (const std::int64_t ld : {(std::int64_t{1} << 30) + 1, (std::int64_t{1} << 31) + 3}) {
    for (const bool transposed : {false, true}) {
      multiply_sparse<float>(fixture, tessera_sgemm, ld, transposed);
      if (fixture.types().back() == TESSERA_F64) {
        multiply_sparse<double>(fixture, tessera_dgemm, ld, transposed);
      }
    }
  }
  fixture.expect_work_on_target();
}

TEST_CASE("larger than the smallest budget" * doctest::test_suite("gemm")) {
  const std::int64_t budget = smallest_budget();
  const Fixture fixture({{"device-memory", std::to_string(budget)}, {"split", "even"}});
  const tessera_type type = fixture.types().back();
  // C alone is over the budget; k is as deep as the device's speed allows.
  const auto n = static_cast<std::int64_t>(std::sqrt(1.1 * budget / size_of(type)));
  const std::int64_t k = std::clamp<std::int64_t>(4 * edge() * edge() * edge() / (n * n), 2, n);
  expect_exact(fixture, {.type = type, .m = n + 3, .n = n, .k = k, .beta = -1});
  expect_within(fixture, budget);
}

TEST_CASE("2048 cubed in 16 MiB" * doctest::test_suite("large")) {
  const Fixture fixture({{"device-memory", "16MiB"}, {"split", "even"}});
  expect_exact(fixture, {.m = 2048, .n = 2048, .k = 2048, .beta = 2});
  expect_within(fixture, 16 << 20);
}

TEST_CASE("extra host memory stays within the staging rings and the budgets" *
          doctest::test_suite("footprint")) {
  constexpr std::int64_t budget = 16 << 20;
  constexpr std::int64_t ring = 24 << 20;
  const Fixture fixture({{"device-memory", std::to_string(budget)}, {"split", "even"}});
  // The driver's compiler and the kernels' code come into memory here, and are not the product's.
  expect_exact(fixture, {.type = TESSERA_F64, .m = 300, .n = 300, .k = 300, .beta = 1});

  // Each operand is larger than all that the devices may take.
  const auto allowed = std::ssize(fixture.report().used()) * (budget + ring);
  Product product({.type = TESSERA_F64, .m = 3400, .n = 3400, .k = 3400, .beta = 1});
  REQUIRE(3400 * 3400 * 8 > allowed);
  product.remember_inputs();
  REQUIRE((std::ofstream("/proc/self/clear_refs") << "5" << std::flush).good());  // resets VmHWM
  const std::int64_t before = process_status("VmRSS");
  product.call(fixture);
  CHECK((process_status("VmHWM") - before) * 1024 <= allowed);
  CHECK(product.exact_error() == std::string());
  expect_within(fixture, budget);
}

}  // namespace conformance
