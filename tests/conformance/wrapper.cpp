// The C++ wrapper hands each argument to its place, and its 16-bit types convert exactly.
#include <doctest/doctest.h>

#include "trial.hpp"

namespace conformance {
namespace {

using tessera::BFloat16;
using tessera::Half;

template <class T, class Result = T>
void through_wrapper(const tessera::Engine& engine, Trial& trial) {
  using Scalar = tessera::detail::Scalar<T>;
  const Call& x = trial.call;
  const Addresses at = trial.start();
  const Scalar alpha = *static_cast<const Scalar*>(at.alpha);
  const Scalar beta = *static_cast<const Scalar*>(at.beta);
  const auto* a = static_cast<const T*>(at.a);
  const auto* b = static_cast<const T*>(at.b);
  auto* c = static_cast<Result*>(at.c);
  const tessera::Layout layout{x.layout};
  const tessera::Transpose trans{x.trans_a}, trans_b{x.trans_b};
  const tessera::Epilogue<Scalar> epilogue{tessera::Activation{x.activation},
                                           static_cast<const Scalar*>(at.epilogue.column_bias),
                                           static_cast<const Scalar*>(at.epilogue.row_bias)};
  if (x.is_fused()) {
    return engine.gemm_fused(layout, trans, trans_b, x.m, x.n, x.k, alpha, a, at.lda, b, at.ldb,
                             beta, c, at.ldc, epilogue);
  }
  if constexpr (std::is_same_v<T, Result>) {
    const tessera::Side side{x.side};
    const tessera::Uplo uplo{x.uplo};
    const tessera::Diagonal diagonal{x.diagonal};
    const auto [m, n, k, lda, ldb, ldc] = std::array{x.m, x.n, x.k, at.lda, at.ldb, at.ldc};
    switch (x.routine) {
      case TESSERA_GEMMT:
        return engine.gemmt(layout, uplo, trans, trans_b, n, k, alpha, a, lda, b, ldb, beta, c,
                            ldc);
      case TESSERA_SYMM:
        return engine.symm(layout, side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc);
      case TESSERA_HEMM:
        return engine.hemm(layout, side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc);
      case TESSERA_SYRK:
        return engine.syrk(layout, uplo, trans, n, k, alpha, a, lda, beta, c, ldc);
      case TESSERA_HERK:
        return engine.herk(layout, uplo, trans, n, k, std::real(alpha), a, lda, std::real(beta), c,
                           ldc);
      case TESSERA_SYR2K:
        return engine.syr2k(layout, uplo, trans, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
      case TESSERA_HER2K:
        return engine.her2k(layout, uplo, trans, n, k, alpha, a, lda, b, ldb, std::real(beta), c,
                            ldc);
      case TESSERA_TRMM:
        return engine.trmm(layout, side, uplo, trans, diagonal, m, n, alpha, a, lda, c, ldc);
      case TESSERA_TRSM:
        return engine.trsm(layout, side, uplo, trans, diagonal, m, n, alpha, a, lda, c, ldc);
      default:
        return engine.gemm(layout, trans, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
    }
  }
}

template <class T>
void expect_routines(const tessera::Engine& engine, tessera_type type) {
  Rng rng;
  for (int round = 0; round < 5; ++round) {
    for (const tessera_routine routine : routines) {
      if (is_narrow(type) && routine != TESSERA_GEMM) continue;
      Trial trial(random_call(rng, routine, type, 5, 4, 3));
      INFO(trial.call.text());
      if (trial.c.type() == type) {
        through_wrapper<T>(engine, trial);
      } else {
        through_wrapper<T, tessera::detail::Scalar<T>>(engine, trial);
      }
      CHECK(trial.error() == std::string());
    }
  }
}

// Every number of the type, and the floats at and beside each tie.
template <class T>
void expect_conversions(tessera_type type) {
  std::int64_t wrong = 0;
  for (std::uint32_t bits = 0; bits < 1 << 16; ++bits) {
    T x, next;
    x.bits = bits;
    next.bits = bits + 1;
    const auto wide = static_cast<float>(x);
    wrong += !same(wide, load_element(type, &x).real());
    const float tie = wide + (static_cast<float>(next) - wide) / 2;
    for (const float value : {wide, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie),
                              wide * 0x1.001p0F, wide * 0x1p-20F, wide * 2}) {
      T expected;
      store_element(type, &expected, 0, value);
      const T found(value);
      wrong +=
          std::isnan(value) ? !std::isnan(static_cast<float>(found)) : found.bits != expected.bits;
    }
  }
  CHECK(wrong == 0);
}

}  // namespace

TEST_SUITE_BEGIN("wrapper");

TEST_CASE("Half and BFloat16") {
  static_assert(sizeof(Half) == 2 && std::is_trivial_v<Half>);
  static_assert(sizeof(BFloat16) == 2 && std::is_trivial_v<BFloat16>);
  expect_conversions<Half>(TESSERA_F16);
  expect_conversions<BFloat16>(TESSERA_BF16);
  CHECK(Half(1).bits == 0x3c00);
  CHECK(Half(65519).bits == 0x7bff);
  CHECK(Half(-65520).bits == 0xfc00);
  CHECK(Half(0x1p-24F).bits == 1);
  CHECK(BFloat16(-2).bits == 0xc000);
}

TEST_CASE("every routine in every type") {
  const tessera::Engine engine({{"min-flops", "0"}});
  expect_routines<float>(engine, TESSERA_F32);
  expect_routines<double>(engine, TESSERA_F64);
  expect_routines<std::complex<float>>(engine, TESSERA_C64);
  expect_routines<std::complex<double>>(engine, TESSERA_C128);
  expect_routines<Half>(engine, TESSERA_F16);
  expect_routines<BFloat16>(engine, TESSERA_BF16);
  CHECK(engine.wants<Half>(tessera::Routine::gemm_batched, 1));
  CHECK(!engine.wants<double>(tessera::Routine::trsm, 0));
}

TEST_CASE("batches, and a refusal as an exception") {
  const tessera::Engine engine;
  constexpr auto layout = tessera::Layout::row_major;
  constexpr auto no = tessera::Transpose::no;
  const std::array a{Half(1), Half(2), Half(9), Half(-3), Half(-4)};
  const std::array b{Half(5), Half(6)};
  const float bias = 0.5;
  std::array<float, 3> c{1, 1, 1};
  engine.gemm_strided_batched(layout, no, no, 1, 1, 2, 2, a.data(), 2, 3, b.data(), 1, 0, 3,
                              c.data(), 1, 2, 2, {tessera::Activation::relu, &bias});
  CHECK(c == std::array<float, 3>{37.5, 1, 0});

  const std::array as{&a[3], a.data()}, bs{b.data(), b.data()};
  const std::array cs{c.data(), &c[1]};
  engine.gemm_batched(layout, no, no, 1, 1, 2, 1, as.data(), 2, bs.data(), 1, -1, cs.data(), 1, 2);
  CHECK(c == std::array<float, 3>{-76.5, 16, 0});

  CHECK_THROWS_WITH_AS(
      engine.gemm_fused(layout, no, no, 1, 1, 2, 1, a.data(), 1, b.data(), 1, 0, c.data(), 1),
      doctest::Contains("lda is 1"), tessera::Error);
}

TEST_SUITE_END();

}  // namespace conformance
