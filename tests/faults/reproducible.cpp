// With `reproducible`, random numbers give the same bits whatever the timing and the like devices.
#include <thread>

#include "workload.hpp"

namespace conformance {
namespace {

std::vector<Workload> every_kind_of_call(std::int64_t size) {
  std::vector<Workload> workloads;
  Rng rng(size);
  const std::vector<tessera_type> types{TESSERA_F32, TESSERA_F64, TESSERA_C64, TESSERA_C128};
  const auto edge = [&] { return rng.between(size * 2 / 3, size); };
  for (const tessera_routine routine : routines) {
    Call call = random_call(rng, routine, types[routine % 4], edge(), edge(), edge());
    if (call.alpha == 0.0) call.alpha = 0.3;
    workloads.push_back({call});
  }
  // A product that would be split along k, and one that is rounded to a narrow type.
  workloads.push_back({{.m = 2, .n = 3, .k = 40 * size, .beta = 0.7}});
  workloads.push_back({{.type = TESSERA_F16, .m = edge(), .n = edge(), .k = edge(), .beta = 1}});
  workloads.push_back(
      {.call = {.routine = TESSERA_GEMM_BATCHED, .m = 9, .n = 8, .k = 15, .beta = 1}, .items = 40});
  for (const bool resident : {false, true}) {
    for (const tessera_routine routine : {TESSERA_POTRF, TESSERA_GETRF}) {
      workloads.push_back({{.routine = routine, .type = rng.one_of(types), .n = edge()}, resident});
    }
  }
  workloads.push_back({{.n = edge()}, true});
  workloads.push_back({{.routine = TESSERA_TRSM, .m = edge(), .n = edge()}, true});
  for (Workload& workload : workloads) workload.rounds = true;
  return workloads;
}

// Element-wise calls, and the sums and norms that run across tiles.
std::string bits_of_reductions(const Fixture& fixture, std::int64_t n) {
  Rng rng;
  const ResidentMatrix a(fixture, TESSERA_F32, random_reals(rng, TESSERA_F32, n, n));
  const ResidentMatrix b(fixture, TESSERA_F32, random_reals(rng, TESSERA_F32, n, n));
  const ResidentMatrix rows(fixture, TESSERA_F32, n, 1), columns(fixture, TESSERA_F32, 1, n);
  const ResidentMatrix norm(fixture, TESSERA_F32, 1, 1);
  start(tessera_matrix_add, fixture, scalar(0.3), a, scalar(0.7), b, b);
  start(tessera_matrix_hadamard, fixture, scalar(1.1), a, b, b);
  start(tessera_matrix_row_sums, fixture, b, rows);
  start(tessera_matrix_column_sums, fixture, b, columns);
  start(tessera_matrix_norm, fixture, TESSERA_NORM_FROBENIUS, b, norm);
  std::string bits;
  for (const ResidentMatrix* x : {&b, &rows, &columns, &norm}) {
    for (const Complex entry : x->read().entries) bits += join(entry.real(), " ");
  }
  return bits;
}

class Record {
 public:
  Record(std::int64_t size, Overrides settings)
      : size_(size), settings_(std::move(settings)), workloads_(every_kind_of_call(size)) {
    settings_.emplace("reproducible", "1");
    const Fixture first = fixture("0:0");
    for (const Workload& workload : workloads_) bits_.push_back(perform(first, workload).bits);
    reductions_ = bits_of_reductions(first, size);
    first.expect_work_on_every_target();
  }

  [[nodiscard]] Fixture fixture(const std::string& devices, Overrides more = {}) const {
    more.emplace("devices", devices);
    more.insert(settings_.begin(), settings_.end());
    return Fixture(more);
  }

  // `before` may set a fault for the workload of that number.
  void expect_same(const Fixture& fixture, const std::function<void(int)>& before = {}) const {
    for (int index = 0; index < std::ssize(workloads_); ++index) {
      INFO(workloads_[index].text());
      if (before) before(index);
      const Done done = perform(fixture, workloads_[index]);
      CHECK(done.error == std::string());
      CHECK((done.bits == bits_[index]));
    }
    CHECK((bits_of_reductions(fixture, size_) == reductions_));
  }

  [[nodiscard]] int differences(const Fixture& fixture) const {
    int count = 0;
    for (std::size_t index = 0; index < workloads_.size(); ++index) {
      count += perform(fixture, workloads_[index]).bits == bits_[index] ? 0 : 1;
    }
    return count;
  }

 private:
  std::int64_t size_;
  Overrides settings_;
  std::vector<Workload> workloads_;
  std::vector<std::string> bits_;
  std::string reductions_;
};

constexpr const char* three = "0:0,0:1,0:2";

}  // namespace

TEST_SUITE_BEGIN("reproducible");

TEST_CASE("the same bits on one, two and three like devices, whatever happens to them") {
  const Record record(50, {{"tile", "16"}});
  for (const std::string devices : {"0:0", "0:2", "0:0,0:1", three, "host,0:0,0:1"}) {
    INFO("on ", devices);
    record.expect_same(record.fixture(devices));
  }
  {
    INFO("by other splits");
    const Fixture even = record.fixture(three, {{"split", "even"}});
    record.expect_same(even);
    even.expect_work_on_every_target();
    record.expect_same(record.fixture(three, {{"split", "1,5,2"}}));
  }
  {
    INFO("from two threads, with one device slowed");
    const Fixture fixture = record.fixture(three);
    layer::aim("0:1");
    layer::slow_down(0.0005);
    {
      const std::jthread other([&] { record.expect_same(fixture); });
      record.expect_same(fixture);
    }
    layer::slow_down(0);
  }
  {
    INFO("with a device lost in each call");
    const Fixture fixture = record.fixture(three, {{"split", "even"}});
    take_warnings();
    layer::aim("0:0");
    record.expect_same(fixture, [&](int index) {
      fixture.engine().add_device("0:0");
      layer::fail(index % 2 == 0 ? "kernel" : "kernel-event", 1 + index % 5);
    });
    layer::disarm();
    layer::aim("");
    CHECK(device_of(fixture, "0:0").failures >= 10);
  }
  // The numbers do tell one order of the sums from another.
  CHECK(record.differences(record.fixture("host,0:0", {{"reproducible", "0"}, {"split", "even"}})) >
        0);
}

TEST_CASE("the same bits in the planner's own tiles, and under a budget") {
  for (const char* budget : {"", "256KiB"}) {
    INFO("device-memory ", std::string(budget));
    const Record record(130, {{"device-memory", budget}});
    record.expect_same(record.fixture(three));
    record.expect_same(record.fixture("0:1,0:2", {{"split", "even"}}));
  }
}

TEST_SUITE_END();

TEST_CASE("only the devices that are like the first work" * doctest::test_suite("unlike devices")) {
  const Fixture fixture(tiny_tiles("opencl", {{"reproducible", "1"}}));
  const std::vector<Device> devices = fixture.report().devices;
  REQUIRE(devices.size() == 3);
  REQUIRE(devices[1].platform != devices[2].platform);
  const Fixture first(tiny_tiles(devices[1].id, {{"reproducible", "1"}}));
  Workload workload = four_routines().front();
  workload.rounds = true;
  CHECK((perform(fixture, workload).bits == perform(first, workload).bits));
  CHECK(device_of(fixture, devices[1].id).tasks == fixture.report().total(&Device::tasks));
}

}  // namespace conformance
