// What waits for what, how errors travel, and calls that are in flight when something ends.
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <optional>
#include <thread>

#include "factors.hpp"
#include "layer/layer.hpp"
#include "resident_matrix.hpp"

namespace conformance {
namespace {

// The first kernel on device 0:0 does not start while this lives.
struct Standstill {
  Standstill() {
    layer::aim("0:0");
    layer::hang("kernel", 1);
  }
  Standstill(const Standstill&) = delete;
  Standstill& operator=(const Standstill&) = delete;
  ~Standstill() {
    layer::release();
    layer::aim("");
  }
  static void arrive() {
    while (layer::hanging() == 0) std::this_thread::yield();
  }
};

// C grows by n with each step.
struct Accumulation {
  Accumulation(const Fixture& fixture, std::int64_t n)
      : fixture(fixture),
        n(n),
        ones(fixture, TESSERA_F32, constant(n, n, 1)),
        c(fixture, TESSERA_F32, n, n) {}

  void pin(const char* device) const {
    start(tessera_matrix_place, fixture, c, TESSERA_PINNED, device);
  }
  tessera::Event step(int count = 1) {
    steps += count;
    while (--count > 0) start_product(fixture, ones, ones, c, 1);
    return start_product(fixture, ones, ones, c, 1);
  }
  [[nodiscard]] std::string error() const {
    return difference(c.read(), constant(n, n, steps * n));
  }

  const Fixture& fixture;
  std::int64_t n, steps = 0;
  ResidentMatrix ones, c;
};

}  // namespace

TEST_SUITE_BEGIN("resident");

TEST_CASE("an error reaches what reads its result, and nothing else") {
  const Fixture fixture({{"tile", "8"}, {"split", "even"}});
  Rng rng;
  constexpr std::int64_t n = 20;
  constexpr tessera_status failure = TESSERA_NOT_POSITIVE_DEFINITE;
  Dense values = known_cholesky(rng, TESSERA_F32, TESSERA_LOWER, n).a;
  values(12, 12) = -1;
  const ResidentMatrix a(fixture, TESSERA_F32, values),
      ones(fixture, TESSERA_F32, constant(n, n, 1));
  const ResidentMatrix before(fixture, TESSERA_F32, n, n), b(fixture, TESSERA_F32, n, n),
      c(fixture, TESSERA_F32, n, n), d(fixture, TESSERA_F32, n, n);
  const auto earlier = start(tessera_matrix_copy, fixture, plain, a, before);
  const auto factoring = start(tessera_matrix_cholesky, fixture, TESSERA_LOWER, a);
  const auto expect_failure = [&](const tessera::Event& event) {
    CHECK(message_of(tessera_event_wait(event.handle()), failure) == doctest::Contains("13"));
  };
  // Once while the failure is still to come, and once when it is known.
  for (int round = 0; round < 2; ++round) {
    const auto solving = start(tessera_matrix_cholesky_solve, fixture, TESSERA_LOWER, a, b);
    const auto reading = start_product(fixture, b, ones, c);
    const auto updating = start_product(fixture, ones, ones, c, 1);
    start_product(fixture, ones, ones, d).wait();
    CHECK(tessera_engine_wait(fixture.handle()) == TESSERA_OK);
    for (const auto* event : {&factoring, &solving, &reading, &updating}) expect_failure(*event);
  }
  CHECK(factoring.info() == 13);
  CHECK(earlier.info() == 0);
  CHECK(difference(before.read(), values) == std::string());
  CHECK(difference(d.read(), constant(n, n, n)) == std::string());

  void* data = nullptr;
  std::int64_t stride = 0;
  for (const tessera_access access : {TESSERA_READ, TESSERA_READ_WRITE})
    CHECK(tessera_matrix_map(c, access, &data, &stride) == failure);

  // What overwrites a matrix ends its error.
  a.write(constant(n, n, 2));
  start(tessera_matrix_fill, fixture, scalar(3), b);
  start_product(fixture, a, b, c).wait();
  CHECK(difference(c.read(), constant(n, n, 6 * n)) == std::string());
  fixture.expect_work_on_target();
}

TEST_CASE("an engine ends its calls, and its matrices and events outlive it") {
  auto fixture = std::make_unique<Fixture>(Overrides{{"tile", "8"}, {"split", "even"}});
  Accumulation sum(*fixture, 20);
  const tessera::Event last = sum.step(5);
  fixture.reset();
  CHECK(last.done());
  CHECK(tessera_event_wait(last.handle()) == TESSERA_OK);
  CHECK(sum.error() == std::string());
}

TEST_CASE("thousands of calls without a wait") {
  const Fixture fixture;
  Accumulation sum(fixture, 3);
  sum.step(2000);
  CHECK(sum.error() == std::string());
  CHECK(fixture.report().routines["sgemm"].calls == 2000);
  fixture.expect_work_on_target();
}

TEST_SUITE_END();

TEST_CASE("a call that is held up holds up only what needs it" * doctest::test_suite("overlap")) {
  const Fixture fixture({{"devices", "0:0,0:1"}, {"tile", "16"}});
  Accumulation held_up(fixture, 16), free(fixture, 40);
  held_up.pin("0:0");
  free.pin("0:1");
  held_up.step().wait();
  free.step().wait();
  {
    const Standstill standstill;
    const tessera::Event first = held_up.step();
    Standstill::arrive();
    const tessera::Event second = start(tessera_matrix_copy, fixture, plain, held_up.c,
                                        ResidentMatrix(fixture, TESSERA_F32, 16, 16));
    free.step(3).wait();
    CHECK(free.error() == std::string());
    CHECK(!first.done());
    CHECK(!second.done());
  }
  CHECK(held_up.error() == std::string());
  fixture.expect_work_on_every_target();
}

TEST_CASE("a dependent call starts before the one it depends on has ended" *
          doctest::test_suite("overlap")) {
  const Fixture fixture({{"devices", "0:0,0:1"}, {"tile", "16"}});
  const ResidentMatrix ones(fixture, TESSERA_F32, constant(16, 16, 1)),
      a(fixture, TESSERA_F32, constant(32, 16, 1));
  const ResidentMatrix b(fixture, TESSERA_F32, 32, 16), c(fixture, TESSERA_F32, 32, 16);
  for (const ResidentMatrix* x : {&b, &c})
    start(tessera_matrix_place, fixture, *x, TESSERA_ROW_SHARDS, nullptr);
  start_product(fixture, a, ones, b);
  start_product(fixture, a, ones, c).wait();
  require_ok(tessera_engine_wait(fixture.handle()));
  layer::take_traffic();
  {
    const Standstill standstill;
    const tessera::Event first = start_product(fixture, a, ones, b);
    start_product(fixture, b, ones, c);
    Standstill::arrive();
    // The lower tile of C needs only the lower tile of B, and both are on 0:1. A barrier between
    // the calls would keep this from ending.
    while (whereabouts(c).current["0:1"] == 0 || fixture.report().devices.at(2).tasks < 4)
      std::this_thread::yield();
    CHECK(!first.done());
  }
  CHECK(difference(c.read(), constant(32, 16, 256)) == std::string());
}

TEST_CASE("discarded matrices hold a caller back" * doctest::test_suite("run ahead")) {
  const Fixture fixture({{"devices", "0:0"}});
  Accumulation first(fixture, 16);
  first.step().wait();
  // The refusal ends with the host's memory, of which three such matrices are over a sixteenth.
  tessera_matrix* none = nullptr;
  tessera_matrix_create(fixture.handle(), TESSERA_F32, TESSERA_COLUMN_MAJOR, 1 << 30, 1 << 30,
                        &none);
  const std::string refusal = tessera_last_error();
  const std::int64_t edge =
      std::llround(std::sqrt(std::stod(refusal.substr(refusal.rfind(' '))) / 40 / 4));
  std::atomic<bool> waits = false;
  const auto note = [](void* flag, const char*, double) {
    *static_cast<std::atomic<bool>*>(flag) = true;
  };
  require_ok(tessera_engine_set_progress(fixture.handle(), note, &waits));
  std::atomic<int> submitted = 0;
  tessera_status last = TESSERA_OK;
  std::jthread caller;
  std::optional<Standstill> standstill(std::in_place);
  first.step();
  Standstill::arrive();
  waits = false;
  caller = std::jthread([&] {
    const ResidentMatrix column(fixture, TESSERA_F32, edge, 1);
    for (; submitted < 12 && !waits; ++submitted) {
      const ResidentMatrix large(fixture, TESSERA_F32, edge, edge);
      last = tessera_matrix_multiply(fixture.handle(), plain, TESSERA_TRANSPOSE, scalar(1), column,
                                     column, scalar(0), large, nullptr);
    }
  });
  while (!waits && submitted < 12) std::this_thread::yield();
  CHECK(submitted <= 3);
  require_ok(tessera_engine_cancel(fixture.handle()));
  standstill.reset();
  caller.join();
  CHECK(last == TESSERA_CANCELLED);
}

// Each of these wants a process of its own.
TEST_SUITE_BEGIN("process");

TEST_CASE("fork with calls in flight") {
  auto fixture = std::make_unique<Fixture>(Overrides{{"tile", "16"}, {"split", "even"}});
  Accumulation sum(*fixture, 60);
  const tessera::Event last = sum.step(30);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(120);  // A hang ends as a signal.
    // The child has no devices, so their tiles may be lost to it, but must not come back wrong.
    static_cast<void>(tessera_event_wait(last.handle()));
    std::string errors;
    try {
      errors = sum.error();
    } catch (const std::exception& error) {
      if (std::string(error.what()).find("fork") == std::string::npos) errors = error.what();
    }
    try {
      Accumulation fresh(*fixture, 20);
      fresh.step(2);
      errors += fresh.error();
    } catch (const std::exception& error) {
      errors += error.what();
    }
    fixture.reset();
    std::fputs(errors.c_str(), stderr);
    _exit(errors.empty() ? 0 : 1);
  }
  sum.step();
  CHECK(sum.error() == std::string());
  fixture->expect_work_on_every_target();
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

TEST_CASE("a forked child cuts new matrices as its parent did") {
  // The budget, which the child has no use for, makes the tiles small.
  const Fixture fixture({{"device-memory", "1MiB"}, {"memory", "copy"}});
  Rng rng;
  const Dense values = random_integers(rng, TESSERA_F32, 70, 70);
  const ResidentMatrix a(fixture, TESSERA_F32, values);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(120);
    const ResidentMatrix copy(fixture, TESSERA_F32, 70, 70);
    start(tessera_matrix_copy, fixture, plain, a, copy);
    _exit(difference(copy.read(), values).empty() ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

// The verdict is the status of the process.
TEST_CASE("exit with calls in flight") {
  static const auto* const fixture = new Fixture({{"tile", "16"}, {"split", "even"}});
  static auto* const sum = new Accumulation(*fixture, 100);
  sum->step();
  CHECK(sum->error() == std::string());
  sum->step(30);
  start(tessera_matrix_lu, *fixture, sum->c);
}

TEST_SUITE_END();

}  // namespace conformance
