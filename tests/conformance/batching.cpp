// Batchers: small products from many threads against one resident matrix.
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <latch>

#include "faults/workload.hpp"

namespace conformance {
namespace {

constexpr double for_ever = 1e6;

class Merger {
 public:
  Merger(const Fixture& fixture, const ResidentMatrix& w, tessera_batcher_options options = {},
         tessera_transpose trans = plain)
      : type_(w.type()), factor_(op(w.read(), trans)) {
    options.size = sizeof options;
    require_ok(tessera_batcher_create(fixture.handle(), trans, w, &options, &handle_));
  }
  Merger(const Merger&) = delete;
  Merger& operator=(const Merger&) = delete;
  ~Merger() { tessera_batcher_destroy(handle_); }

  operator tessera_batcher*() const { return handle_; }

  // Empty if the result is right. After an error, Y must be as it was.
  [[nodiscard]] std::string ask(int seed, std::int64_t rows = 1, Complex scale = 1) const {
    Rng rng(seed);
    const Dense values = random_integers(rng, type_, rows, factor_.rows);
    Operand x = stored(values, type_, TESSERA_ROW_MAJOR);
    Operand y = stored(constant(rows, factor_.columns, 77), type_, TESSERA_ROW_MAJOR);
    const tessera_status status = tessera_batcher_multiply(
        handle_, rows, x.data(), x.leading_dimension(), y.data(), y.leading_dimension());
    if (!y.sentinels_intact()) return "it wrote between the rows";
    if (status == TESSERA_OK)
      return difference(op(y), rounded(scaled(scale, values * factor_), type_));
    return y.all_equal(77) ? join("status ", status, ": ", tessera_last_error()) : "Y is spoilt";
  }
  [[nodiscard]] std::future<std::string> ask_aside(int seed, std::int64_t rows = 1) const {
    return std::async(std::launch::async, [=, this] { return ask(seed, rows); });
  }

  [[nodiscard]] std::int64_t count(const std::string& key) const {
    const std::string text = tessera::detail::text(tessera_batcher_stats, handle_);
    return std::stoll(text.substr(text.find(':', text.find('"' + key + '"')) + 1));
  }
  [[nodiscard]] bool comes_to_hold(std::int64_t rows) const {
    return eventually([&] { return count("queued_rows") == rows; });
  }

 private:
  tessera_type type_;
  Dense factor_;
  tessera_batcher* handle_ = nullptr;
};

ResidentMatrix some_weights(const Fixture& fixture, std::int64_t rows = 19,
                            std::int64_t columns = 23) {
  Rng rng;
  return {fixture, TESSERA_F32, random_integers(rng, TESSERA_F32, rows, columns)};
}

// Each of the threads asks `rounds` times, for up to `most_rows`. Returns the errors.
std::string crowd(const Merger& merger, int threads, int rounds, int most_rows) {
  std::latch together(threads);
  std::vector<std::future<std::string>> callers(threads);
  for (int thread = 0; thread < threads; ++thread) {
    callers[thread] = std::async(std::launch::async, [&, thread] {
      together.arrive_and_wait();
      std::string errors;
      for (int round = 0; round < rounds; ++round)
        errors += merger.ask(thread * rounds + round, 1 + (thread + round) % most_rows);
      return errors;
    });
  }
  std::string errors;
  for (std::future<std::string>& caller : callers) errors += caller.get();
  return errors;
}

bool has_status(const std::string& outcome, tessera_status status) {
  return outcome.starts_with(join("status ", status, ": "));
}

}  // namespace

TEST_SUITE_BEGIN("batcher");

TEST_CASE("every thread gets its own rows, in any type, layout, transpose and limits") {
  Rng rng;
  for (const bool verify : {false, true}) {
    const Fixture fixture({{"tile", "16"}, {"split", "even"}, {"verify", verify ? "1" : "0"}});
    for (const tessera_type type : fixture.all_types()) {
      const ResidentMatrix w(fixture, type, random_integers(rng, type, rng.size(40), rng.size(40)),
                             rng.layout());
      const tessera_batcher_options options{0, rng.between(0, 24), 0, rng.between(0, 12), 0};
      INFO(join(format_of(type).name, ", ", options.max_rows, " rows of ", options.queue_rows));
      const Merger merger(fixture, w, options, rng.transpose());
      CHECK(crowd(merger, 6, 5, 5) == std::string());
      CHECK(merger.count("requests") == 30);
      CHECK(merger.count("rows") == 90);
      CHECK(merger.count("queued_rows") == 0);
      if (options.max_rows > 0)
        CHECK(merger.count("most_rows") <= std::max<std::int64_t>(5, options.max_rows));
    }
    const Report report = fixture.report();
    CHECK(report.total(&Device::failures) == 0);
    if (!fixture.is_host()) CHECK(report.offloaded == report.calls);
    if (!verify) fixture.expect_work_on_target();
  }
}

TEST_CASE("a batch starts when it is full, and is one product") {
  const Fixture fixture;
  const Merger merger(fixture, some_weights(fixture), {0, 8, for_ever, 0, 0});
  CHECK(crowd(merger, 8, 1, 1) == std::string());
  CHECK(merger.count("products") == 1);
  CHECK(fixture.report().routines.at("sgemm").calls == 1);
  // The same threads are waited for again.
  CHECK(crowd(merger, 8, 3, 1) == std::string());
  CHECK(merger.count("products") == 4);
  fixture.expect_work_on_target();
}

TEST_CASE("a request that gets no company goes alone, as does one beyond both limits") {
  const Fixture fixture;
  const Merger merger(fixture, some_weights(fixture), {0, 8, 0.01, 8, 0});
  CHECK(merger.ask(1) == std::string());
  CHECK(merger.ask(2, 50) == std::string());
  CHECK(merger.count("products") == 2);
  CHECK(merger.count("most_rows") == 50);
}

TEST_CASE("a caller that was alone is not kept waiting") {
  const Fixture fixture;
  const Merger merger(fixture, some_weights(fixture), {0, 4, for_ever, 0, 0});
  CHECK(merger.ask(1, 4) == std::string());
  CHECK(merger.ask(2) == std::string());
}

TEST_CASE("under reproducible nothing is merged") {
  const Fixture fixture({{"reproducible", "1"}});
  const Merger merger(fixture, some_weights(fixture));
  CHECK(crowd(merger, 6, 2, 1) == std::string());
  CHECK(merger.count("products") == 12);
}

TEST_CASE("requests see the calls that have written W, and W may be destroyed first") {
  const Fixture fixture;
  std::optional<ResidentMatrix> w = some_weights(fixture);
  const Merger merger(fixture, *w);
  start(tessera_matrix_add, fixture, scalar(1), *w, scalar(1), *w, *w);
  CHECK(merger.ask(1, 2, 2) == std::string());

  void* data = nullptr;
  std::int64_t stride = 0;
  require_ok(tessera_matrix_map(*w, TESSERA_READ, &data, &stride));
  CHECK(merger.ask(1).ends_with("W is mapped; unmap it first"));
  require_ok(tessera_matrix_unmap(*w));
  w.reset();
  CHECK(merger.ask(3, 2, 2) == std::string());
}

TEST_CASE("empty requests and matrices, and a Y that is X") {
  const Fixture fixture;
  CHECK(Merger(fixture, some_weights(fixture)).ask(1, 0) == std::string());
  CHECK(Merger(fixture, some_weights(fixture, 0, 5)).ask(1, 3) == std::string());
  CHECK(Merger(fixture, some_weights(fixture, 5, 0)).ask(1, 3) == std::string());

  const auto w = fixture.engine().matrix<float>(2, 2);
  w.map()(0, 1) = 3;
  std::array<float, 2> row{5, 7};
  fixture.engine().batcher(tessera::Transpose::no, w).multiply(1, row.data(), 2, row.data(), 2);
  CHECK(row == std::array<float, 2>{0, 15});
}

TEST_CASE("a batcher says what is wrong with its arguments") {
  const Fixture fixture;
  const ResidentMatrix w = some_weights(fixture);
  tessera_batcher* made = nullptr;
  const auto create = [&](const Fixture& on, tessera_batcher_options options, int trans = plain) {
    return message_of(tessera_batcher_create(on.handle(), trans, w, &options, &made));
  };
  constexpr std::size_t size = sizeof(tessera_batcher_options);
  CHECK(create(fixture, {}) == doctest::Contains("options->size is 0"));
  CHECK(create(fixture, {size, -1, 0, 0, 0}) == doctest::Contains("max_rows is -1"));
  CHECK(create(fixture, {size, 0, -1, 0, 0}) == doctest::Contains("max_delay is -1"));
  CHECK(create(fixture, {size, 0, NAN, 0, 0}) == doctest::Contains("max_delay is nan"));
  CHECK(create(fixture, {size, 0, 0, -2, 0}) == doctest::Contains("queue_rows is -2"));
  CHECK(create(fixture, {size, 0, 0, 0, NAN}) == doctest::Contains("queue_timeout is nan"));
  CHECK(create(fixture, {size, 0, 0, 0, 0}, 7) == doctest::Contains("trans is 7"));
  CHECK(create(Fixture(), {size, 0, 0, 0, 0}) == doctest::Contains("another engine"));
  struct {
    tessera_batcher_options known;
    std::int64_t newer;
  } later{{sizeof later, 0, 0, 0, 0}, 1};
  CHECK(message_of(tessera_batcher_create(fixture.handle(), plain, w, &later.known, &made)) ==
        doctest::Contains("sets a field"));
  CHECK(made == nullptr);
  later.newer = 0;
  require_ok(tessera_batcher_create(fixture.handle(), plain, w, &later.known, &made));
  require_ok(tessera_batcher_destroy(made));

  require_ok(tessera_batcher_create(fixture.handle(), plain, w, nullptr, &made));
  std::array<float, 23> row{};
  const auto multiply = [&](std::int64_t rows, const float* x, int ldx, int ldy) {
    return message_of(tessera_batcher_multiply(made, rows, x, ldx, row.data(), ldy));
  };
  CHECK(multiply(-1, row.data(), 19, 23) == doctest::Contains("rows is -1"));
  CHECK(multiply(1, nullptr, 19, 23) == doctest::Contains("X is a null pointer"));
  CHECK(multiply(1, row.data(), 18, 23) == doctest::Contains("ldx is 18 but X has 19 columns"));
  CHECK(multiply(1, row.data(), 19, 22) == doctest::Contains("ldy is 22 but Y has 23 columns"));
  require_ok(tessera_batcher_destroy(made));
  CHECK(multiply(1, row.data(), 19, 23) == doctest::Contains("has been destroyed"));
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("batcher on a stalled device");

TEST_CASE("a full queue refuses, or makes wait, and loses nothing") {
  for (const double timeout : {-1.0, 0.01, 0.0}) {
    const Fixture fixture({{"devices", "0:0"}});
    const Merger merger(fixture, some_weights(fixture), {0, 8, 1e-6, 3, timeout});
    layer::hang("kernel", 1);
    std::vector<std::future<std::string>> answers;
    answers.push_back(merger.ask_aside(0));
    REQUIRE(eventually([] { return layer::hanging() > 0; }));
    // Four batches may run at once, and the queue fills behind them.
    for (int batch = 1; batch <= 4; ++batch) {
      answers.push_back(merger.ask_aside(batch, 2));
      REQUIRE(merger.comes_to_hold(2));
      answers.push_back(merger.ask_aside(10 + batch));
      REQUIRE(merger.comes_to_hold(batch < 4 ? 0 : 3));
    }
    if (timeout == 0) {
      answers.push_back(merger.ask_aside(20));
      CHECK(answers.back().wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
    } else {
      CHECK(has_status(merger.ask(20), TESSERA_BUSY));
    }
    CHECK(merger.count("queued_rows") == 3);
    layer::release();
    for (std::future<std::string>& answer : answers) CHECK(answer.get() == std::string());
    CHECK(merger.count("refused") == (timeout == 0 ? 0 : 1));
    fixture.expect_work_on_target();
  }
}

TEST_CASE("cancelling ends the requests that wait, and no later one") {
  const Fixture fixture({{"devices", "0:0"}});
  const Merger merger(fixture, some_weights(fixture), {0, 2, for_ever, 0, 0});
  std::future<std::string> early = merger.ask_aside(1);
  REQUIRE(merger.comes_to_hold(1));
  fixture.engine().cancel();
  CHECK(has_status(early.get(), TESSERA_CANCELLED));
  CHECK(merger.ask(2, 2) == std::string());
}

TEST_CASE("requests outlive the device that fails under them") {
  take_warnings();
  for (const tessera_type type : {TESSERA_F32, TESSERA_F16}) {
    for (int nth = 1; nth <= 9; ++nth) {
      const Fixture fixture({{"devices", "0:0"}});
      Rng rng;
      const Merger merger(fixture,
                          ResidentMatrix(fixture, type, random_integers(rng, type, 9, 11)));
      layer::fail(nth > 7 ? "read" : "kernel", nth > 7 ? nth - 7 : nth, layer::Spell::for_good);
      CHECK(crowd(merger, 2, 8, 2) == std::string());
      CHECK(layer::disarm());
      expect_warnings("0:0", 1, 1);
    }
  }
}

TEST_CASE("a sum of halves that is lost with a silent device is made again") {
  take_warnings();
  for (int nth = 1; nth <= 4; ++nth) {
    const Fixture fixture({{"devices", "0:0"}, {"timeout", "0.25"}});
    Rng rng;
    const Merger merger(
        fixture, ResidentMatrix(fixture, TESSERA_F16, random_integers(rng, TESSERA_F16, 9, 11)));
    layer::hang("kernel", nth);
    CHECK(crowd(merger, 1, 3, 1) == std::string());
    layer::release();
    expect_warnings("0:0", 1, 1);
  }
}

TEST_CASE("a forked child's requests do not queue behind its parent's") {
  const Fixture fixture({{"devices", "0:0"}});
  const Merger merger(fixture, some_weights(fixture), {0, 2, for_ever, 0, 0});
  std::future<std::string> early = merger.ask_aside(1);
  REQUIRE(merger.comes_to_hold(1));
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(120);
    _exit(merger.ask(2, 2).empty() && merger.count("requests") == 1 ? 0 : 1);
  }
  CHECK(merger.ask(3) == std::string());
  CHECK(early.get() == std::string());
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

TEST_SUITE_END();

}  // namespace conformance
