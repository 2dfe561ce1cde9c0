// The caller's own kernels over resident matrices, and what is said when they are wrong.
#include <doctest/doctest.h>

#include "resident_matrix.hpp"

namespace conformance {
namespace {

constexpr const char* user_source = R"(
__kernel void mix4(TESSERA_TILE, TESSERA_RESULT(float, c), TESSERA_INPUT(float, a), TESSERA_INPUT(float2, z),
                   TESSERA_INPUT(float, row), TESSERA_INPUT(double, column), int times, long2 steps) {
  TESSERA_AT(c) = times * TESSERA_AT(c) + TESSERA_AT(a) * TESSERA_AT(z).y + TESSERA_AT(row) -
                  (float)TESSERA_AT(column) + steps.x * TESSERA_ROW + steps.y * TESSERA_COLUMN;
}
__kernel void plus(TESSERA_TILE, TESSERA_RESULT(float, c), TESSERA_INPUT(float, a), float b) {
  TESSERA_AT(c) += TESSERA_AT(a) + b;
})";

}  // namespace

TEST_SUITE_BEGIN("user kernels");

TEST_CASE("four inputs of any types, layouts and repetitions") {
  const Fixture fixture({{"tile", "35"}, {"split", "even"}});
  Rng rng;
  constexpr std::int64_t m = 37, n = 50;
  for (int round = 0; round < 4; ++round) {
    const Dense old = random_integers(rng, TESSERA_F32, m, n),
                a = random_integers(rng, TESSERA_F32, m, n),
                z = random_integers(rng, TESSERA_C64, m, n),
                row = random_integers(rng, TESSERA_F32, 1, n),
                column = random_integers(rng, TESSERA_F64, m, 1);
    const ResidentMatrix c(fixture, TESSERA_F32, old,
                           round % 2 == 0 ? TESSERA_ROW_MAJOR : TESSERA_COLUMN_MAJOR);
    {
      // All that the call was given is gone or changed before it runs.
      const tessera::Kernel kernel(fixture.handle(), user_source, "mix4");
      const ResidentMatrix held[] = {{fixture, TESSERA_F32, a, rng.layout()},
                                     {fixture, TESSERA_C64, z, rng.layout()},
                                     {fixture, TESSERA_F32, row, rng.layout()},
                                     {fixture, TESSERA_F64, column, rng.layout()}};
      const std::vector<tessera_matrix*> inputs(std::begin(held), std::end(held));
      std::int32_t factor = 3;
      std::array<std::int64_t, 2> steps{1000, 10};
      const tessera_argument arguments[] = {{sizeof factor, &factor}, {sizeof steps, &steps}};
      start(tessera_matrix_apply, fixture, kernel.handle(), c, inputs.data(), 4, arguments, 2);
      factor = 0;
      steps = {};
    }
    const Dense expected = tabulate(m, n, [&](auto i, auto j) {
      return 3.0 * old(i, j) + a(i, j) * z(i, j).imag() + row(0, j) - column(i, 0) +
             Complex(1000 * i + 10 * j);
    });
    CHECK(difference(c.read(), expected) == std::string());
  }
  fixture.expect_work_on_every_target();
}

TEST_CASE("C may be an input too, and each call has its own arguments") {
  const Fixture fixture({{"tile", "8"}});
  const tessera::Kernel kernel(fixture.handle(), user_source, "plus");
  const ResidentMatrix c(fixture, TESSERA_F32, 20, 9);
  tessera_matrix* const input = c;
  for (const float b : {1.0F, 2.0F, 3.0F}) {
    const tessera_argument argument{sizeof b, &b};
    start(tessera_matrix_apply, fixture, kernel.handle(), c, &input, 1, &argument, 1);
  }
  CHECK(difference(c.read(), constant(20, 9, (1 * 2 + 2) * 2 + 3)) == std::string());
  fixture.expect_work_on_target();
}

TEST_CASE("a kernel that cannot be made") {
  const Fixture fixture;
  tessera_kernel* kernel = nullptr;
  const auto refusal = [&](const char* source, const char* name) {
    return message_of(tessera_kernel_create(fixture.handle(), source, name, &kernel));
  };
  using doctest::Contains;
  CHECK(refusal("__kernel void k(TESSERA_TILE) { undeclared_name = 1; }", "k") ==
        Contains("undeclared_name"));
  CHECK(refusal(user_source, "minus") == Contains("minus"));
  CHECK(refusal(nullptr, "plus") == Contains("null"));
  CHECK(refusal(user_source, nullptr) == Contains("null"));
  CHECK(kernel == nullptr);
  CHECK(fixture.report().total(&Device::failures) == 0);

  const Fixture host({{"devices", "host"}, {"memory", ""}});
  CHECK(tessera_kernel_create(host.handle(), user_source, "plus", &kernel) != TESSERA_OK);
  CHECK(tessera_last_error() == Contains("OpenCL"));
}

TEST_CASE("a call that does not fit its kernel") {
  const Fixture fixture, other;
  const tessera::Kernel plus(fixture.handle(), user_source, "plus"),
      foreign(other.handle(), user_source, "plus");
  tessera_kernel* const destroyed = tessera::Kernel(fixture.handle(), user_source, "plus").handle();
  const ResidentMatrix c(fixture, TESSERA_F32, 6, 4), a(fixture, TESSERA_F32, 6, 4),
      misshapen(fixture, TESSERA_F32, 4, 6);
  const ResidentMatrix narrow(fixture, TESSERA_F16, 6, 4);
  const double value = 0;
  const tessera_argument one{sizeof(float), &value};
  const auto refusal = [&](tessera_kernel* kernel, const std::vector<tessera_matrix*>& inputs,
                           const std::vector<tessera_argument>& arguments) {
    return message_of(tessera_matrix_apply(fixture.handle(), kernel, c, inputs.data(),
                                           inputs.size(), arguments.data(), arguments.size(),
                                           nullptr));
  };
  using doctest::Contains;
  CHECK(refusal(nullptr, {a}, {one}) == Contains("null"));
  CHECK(refusal(destroyed, {a}, {one}) == Contains("destroyed"));
  CHECK(refusal(foreign.handle(), {a}, {one}) == Contains("engine"));
  CHECK(refusal(plus.handle(), {nullptr}, {one}) == Contains("null"));
  CHECK(refusal(plus.handle(), {misshapen}, {one}) == Contains("6"));
  CHECK(refusal(plus.handle(), {a, a, a, a, a}, {one}) == Contains("5"));
  CHECK(refusal(plus.handle(), {a}, {}) == Contains("parameters"));
  CHECK(refusal(plus.handle(), {a, a}, {one}) == Contains("parameters"));
  CHECK(refusal(plus.handle(), {a}, {one, one}) == Contains("parameters"));
  CHECK(refusal(plus.handle(), {a}, {{sizeof(float), nullptr}}) == Contains("null"));
  CHECK(refusal(plus.handle(), {a}, {{sizeof value, &value}}) == Contains("takes float"));
  CHECK(plus.describe().find("\"float*\"") != std::string::npos);
  // The kernel would read past the end of the tile.
  CHECK(refusal(plus.handle(), {narrow}, {one}) == Contains("f16"));
  CHECK(tessera_kernel_destroy(destroyed) == TESSERA_INVALID_ARGUMENT);
  CHECK(difference(c.read(), Dense(6, 4)) == std::string());

  // Only the driver knows the size of other types, so this shows in the event.
  const tessera::Kernel odd(
      fixture.handle(), "__kernel void odd(TESSERA_TILE, TESSERA_RESULT(float, c), sampler_t s) {}",
      "odd");
  const auto event = start(tessera_matrix_apply, fixture, odd.handle(), c, nullptr, 0, &one, 1);
  CHECK(message_of(tessera_event_wait(event.handle())) == Contains("argument"));
  CHECK(fixture.report().total(&Device::failures) == 0);
}

TEST_SUITE_END();

}  // namespace conformance
