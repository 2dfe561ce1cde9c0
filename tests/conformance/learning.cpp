// Products for machine learning: 16-bit types, biases and activations, and batches.
#include <doctest/doctest.h>

#include "layer/layer.hpp"
#include "trial.hpp"

namespace conformance {
namespace {

constexpr std::array<tessera_type, 2> narrow_types{TESSERA_F16, TESSERA_BF16};

double number(tessera_type type, std::int64_t bits) {
  const auto element = static_cast<std::uint16_t>(bits);
  return load_element(type, &element).real();
}

// What one more run of a batch, after the one that calibrates, costs each device.
struct Cost {
  std::vector<Device> devices;
  std::int64_t launches = 0, bytes_in = 0;
};

Cost cost_of(const Fixture& fixture, Batch& batch) {
  batch.run(fixture);
  const std::vector<Device> before = fixture.report().used();
  layer::take_traffic();
  expect_right(fixture, batch);
  Cost cost{.devices = fixture.report().used()};
  for (const auto& [device, launches] : layer::take_traffic().launches) cost.launches += launches;
  for (std::size_t at = 0; at < before.size(); ++at) {
    cost.devices[at].tasks -= before[at].tasks;
    cost.bytes_in += cost.devices[at].bytes_in - before[at].bytes_in;
  }
  return cost;
}

}  // namespace

TEST_SUITE_BEGIN("level3");

TEST_CASE("16-bit products are summed in float and rounded once, to even") {
  for (const char* tile : {"", "2"}) {
    const Fixture fixture({{"tile", tile}, {"split", "even"}});
    for (const tessera_type type : narrow_types) {
      // From here on, the type has only every second integer.
      const double big = 1 / unit_roundoff(type);
      for (const tessera_type result : {type, tessera_type{TESSERA_F32}}) {
        // Row i is big, then i ones, and beta C adds a quarter in the second column.
        Trial trial({.type = type, .m = 8, .n = 2, .k = 8, .beta = 0.25, .result_type = result});
        trial.b.fill(1);
        for (int i = 0; i < 8; ++i) {
          for (int l = 0; l < 8; ++l) trial.a.set(i, l, l == 0 ? big : l <= i ? 1 : 0);
          for (int j = 0; j < 2; ++j) trial.c.set(i, j, j);
        }
        expect_right(fixture, trial);
        CHECK(trial.c(1, 0) == big + (result == type ? 0 : 1));
        CHECK(trial.c(1, 1) == big + (result == type ? 2 : 1.25));
        CHECK(trial.c(7, 0) == big + (result == type ? 8 : 7));
      }
    }
    expect_all_offloaded(fixture);
  }
}

TEST_CASE("an f16 sum may pass the type's range on its way, and alpha need not fit it") {
  const Fixture fixture;
  for (const double alpha : {0x1p-30, 1.0}) {
    Trial trial({.type = TESSERA_F16, .m = 3, .n = 2, .k = 4, .alpha = alpha});
    trial.a.fill(32768);
    trial.b.fill(-1024);
    expect_right(fixture, trial);
    CHECK(trial.c.all_equal(alpha == 1 ? -INFINITY : -0.125));
  }
  expect_all_offloaded(fixture);
}

TEST_CASE("biases and activations, in both layouts, with and without a product") {
  const Fixture fixture({{"tile", "4"}, {"split", "even"}});
  for (const tessera_type type : fixture.all_types()) {
    if (is_complex(type)) continue;
    for (int code = 0; code < 3 * 4 * 2; ++code) {
      Call call{.type = type,
                .m = 7,
                .n = 5,
                .k = 6,
                .alpha = 0.125,
                .beta = code % 5 / 2.0,
                .layout = TESSERA_ROW_MAJOR + code / 12,
                .padding = 1,
                .activation = code % 3,
                .column_bias = code / 3 % 2 == 1,
                .row_bias = code / 6 % 2 == 1};
      expect_right(fixture, call);
      call.k = 0;
      expect_right(fixture, call);
    }
  }
  expect_all_offloaded(fixture);
  fixture.expect_work_on_every_target();
}

TEST_CASE("the epilogue comes once, after the whole of a sum that is split along k") {
  const Fixture fixture({{"split", "even"}});
  for (const tessera_type type : {TESSERA_F32, TESSERA_F16, TESSERA_BF16}) {
    for (const tessera_activation activation : {TESSERA_IDENTITY, TESSERA_RELU}) {
      expect_right(fixture, {.type = type,
                             .m = 2,
                             .n = 3,
                             .k = 12 * edge() + 1,
                             .alpha = 7,
                             .beta = 3,
                             .activation = activation,
                             .column_bias = activation == TESSERA_RELU});
    }
  }
  expect_all_offloaded(fixture);
}

TEST_CASE("activations pass NaN on and do not overflow") {
  const Fixture fixture;
  const std::array<double, 6> values{NAN, INFINITY, 0x1p127, -0x1p127, -40, 0};
  for (const tessera_activation activation : {TESSERA_RELU, TESSERA_GELU}) {
    for (const tessera_type type : {TESSERA_F32, TESSERA_BF16}) {
      Trial trial({.type = type, .m = 6, .n = 1, .k = 1, .activation = activation});
      for (int i = 0; i < 6; ++i) trial.a.set(i, 0, values.at(i));
      trial.b.fill(1);
      trial.run(fixture);
      for (int i = 0; i < 6; ++i) CHECK(same(trial.c(i, 0), i < 3 ? values.at(i) : 0));
    }
  }
  expect_all_offloaded(fixture);
}

TEST_CASE("random batches") {
  Rng rng;
  const std::int64_t most = edge() / 4;
  const std::string tile = std::to_string(most / 2);
  for (const Overrides& settings :
       {Overrides{{"split", "even"}}, Overrides{{"tile", tile}},
        Overrides{{"device-memory", std::to_string(smallest_budget())}}}) {
    INFO(text_of(settings));
    const Fixture fixture(settings);
    for (const tessera_type type : fixture.all_types()) {
      for (const Batching form : {Batching::pointers, Batching::strides}) {
        const std::array sizes{rng.size(most), rng.size(most), rng.size(most + 1) - 1,
                               rng.size(most), rng.between(0, 5)};
        Batch batch(random_call(rng, TESSERA_GEMM, type, sizes[0], sizes[1], sizes[2]), sizes[3],
                    form, sizes[4] % 3 == 0, sizes[4] < 2);
        expect_right(fixture, batch);
      }
    }
    expect_all_offloaded(fixture);
  }
}

TEST_CASE("a batch of one takes its epilogue once, however k is cut") {
  const Fixture fixture({{"tile", "4"}});
  const std::vector<float> ones(16, 1);
  const float bias = 100;
  const tessera_epilogue epilogue{sizeof epilogue, 0, TESSERA_IDENTITY, &bias, nullptr};
  const float zero = 0;
  float c = NAN;
  require_ok(tessera_gemm_strided_batched(fixture.handle(), TESSERA_F32, TESSERA_COLUMN_MAJOR,
                                          TESSERA_NO_TRANSPOSE, TESSERA_NO_TRANSPOSE, 1, 1, 16,
                                          ones.data(), ones.data(), 1, 16, ones.data(), 16, 16,
                                          &zero, &c, 1, 1, 1, &epilogue));
  CHECK(c == 116);
  fixture.expect_work_on_target();
}

TEST_CASE("the results of a strided batch may interleave, as attention heads do") {
  const Fixture fixture({{"split", "even"}});
  // One product, cut into four by the rows of A and C.
  Trial trial({.m = 12, .n = 5, .k = 6, .beta = 2, .padding = 1});
  const Addresses at = trial.start();
  require_ok(tessera_gemm_strided_batched(fixture.handle(), TESSERA_F32, TESSERA_COLUMN_MAJOR,
                                          TESSERA_NO_TRANSPOSE, TESSERA_NO_TRANSPOSE, 3, 5, 6,
                                          at.alpha, at.a, at.lda, 3, at.b, at.ldb, 0, at.beta, at.c,
                                          at.ldc, 3, 4, nullptr));
  CHECK(trial.error() == std::string());
  expect_all_offloaded(fixture);
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("level3 large");

TEST_CASE("every 16-bit number comes through a product unchanged") {
  const Fixture fixture({{"split", "even"}});
  for (const tessera_type type : narrow_types) {
    for (const tessera_type result : {type, tessera_type{TESSERA_F32}}) {
      Trial trial({.type = type, .m = 1 << 16, .n = 1, .k = 1, .result_type = result});
      for (std::int64_t i = 0; i < 1 << 16; ++i) trial.a.set(i, 0, number(type, i));
      trial.b.fill(1);
      expect_right(fixture, trial);
    }
  }
  expect_all_offloaded(fixture);
}

TEST_CASE("every tie between two 16-bit numbers, and its neighbours, round the right way") {
  const Fixture fixture;
  for (const tessera_type type : narrow_types) {
    for (const float towards : {0.0F, NAN, INFINITY}) {
      // The bias is the one input that brings any float to the rounding.
      Trial trial({.type = type, .m = 1 << 16, .n = 1, .k = 1, .row_bias = true});
      trial.a.fill(0);
      for (std::int64_t i = 0; i < 1 << 16; ++i) {
        const std::int64_t low = i % 0x8000;
        const double step = low == 0 || std::isfinite(number(type, low + 1))
                                ? number(type, low + 1) - number(type, low)
                                : number(type, low) - number(type, low - 1);
        const auto tie = static_cast<float>(number(type, low) + step / 2);
        const float value = std::isnan(towards) ? tie : std::nextafter(tie, towards);
        trial.row_bias.set(i, 0, i == low ? value : -value);
      }
      expect_right(fixture, trial);
    }
  }
  expect_all_offloaded(fixture);
}

TEST_CASE("a batch of large products") {
  const Fixture fixture({{"split", "even"}});
  Batch batch(
      {.m = 530, .n = 20, .k = 30, .beta = -1, .activation = TESSERA_RELU, .row_bias = true}, 3,
      Batching::strides, false, true);
  expect_right(fixture, batch);
  expect_all_offloaded(fixture);
  fixture.expect_work_on_every_target();
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("batch traffic");

TEST_CASE("a batch is shared among the devices in few tasks and launches") {
  const Fixture fixture({{"split", "even"}});
  for (const Batching form : {Batching::pointers, Batching::strides}) {
    Batch batch({.m = 16, .n = 16, .k = 16}, 1024, form);
    const Cost cost = cost_of(fixture, batch);
    for (const Device& device : cost.devices) {
      CHECK(device.tasks > 0);
      CHECK(device.tasks <= 16);
    }
    CHECK(cost.launches > 0);
    CHECK(cost.launches <= 64);
  }
  expect_all_offloaded(fixture);
  CHECK(fixture.report().routines.at("sgemm_batched").flops == 4 * 1024 * 2.0 * 16 * 16 * 16);
}

TEST_CASE("each device receives an operand with a stride of 0 once") {
  const Fixture fixture({{"split", "even"}});
  // The edges are whole panels for the packed family, which would otherwise pad them.
  constexpr std::int64_t count = 100, item_bytes = 48 * 48 * 4;
  for (const bool share_a : {false, true}) {
    Batch batch({.m = 48, .n = 48, .k = 48}, count, Batching::strides, share_a, !share_a);
    const Cost cost = cost_of(fixture, batch);
    CHECK(cost.bytes_in == (count + std::ssize(cost.devices)) * item_bytes);
  }
  fixture.expect_work_on_every_target();
}

TEST_SUITE_END();

}  // namespace conformance
