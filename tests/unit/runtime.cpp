// The graph, the directory and the partitions, each alone.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <utility>

#include "core/error.hpp"
#include "plan/partition.hpp"
#include "runtime/directory.hpp"
#include "runtime/graph.hpp"
#include "runtime/written.hpp"

using namespace tessera;

namespace {

using Nodes = std::vector<Graph::Node>;

bool add(Graph& graph, Graph::Node node, Range rows, bool writes, std::uint64_t matrix = 1) {
  return graph.add(node, std::array{Touch{{matrix, rows, {0, 4}}, writes}});
}

// Every tile takes 1024 bytes, and it has `capacity` of them.
struct CountingDevice final : Device {
  struct Counted final : Buffer {
    explicit Counted(int& live) : live(++live) {}
    ~Counted() override { --live; }
    int& live;
  };

  [[nodiscard]] const DeviceInfo& info() const override { return description; }
  [[nodiscard]] MemoryMode memory_mode() const override { return MemoryMode::copy; }
  [[nodiscard]] std::vector<Family> families(Type /*type*/) const override { return {}; }
  [[nodiscard]] Footprint footprint(const Product& /*tile*/, Family /*family*/) const override {
    return {1024, 1024, 1024, 0};
  }
  std::unique_ptr<Buffer> allocate(Index /*bytes*/) override {
    if (live == capacity) throw Failure(Fault::memory, "full");
    ++allocations;
    return std::make_unique<Counted>(live);
  }
  void submit(const Command& /*command*/, CompletionSink& /*sink*/) override {
    FAIL("a directory submits nothing");
  }

  DeviceInfo description;
  int capacity = 100;
  int live = 0;
  int allocations = 0;
};

Task task_of(Index row, Index column) {
  static const Product whole{Matrix::borrow(nullptr, Type::f32, 9, 9, 9),
                             Matrix::borrow(nullptr, Type::f32, 9, 9, 9),
                             Matrix::borrow(nullptr, Type::f32, 9, 9, 9)};
  return {.product = whole.part({{row, 1}, {column, 1}, {0, 1}}),
          .chain = fresh_identity(),
          .chain_box = {}};
}

Directory::Reservation reserve(Directory& directory, Index row, Index column) {
  const std::optional<Directory::Reservation> reservation =
      directory.reserve(task_of(row, column), 1);
  REQUIRE(reservation.has_value());
  return reservation.value_or(Directory::Reservation{});
}

void release(Directory& directory, const Directory::Reservation& reservation) {
  for (const Role role : {role_a, role_b, role_c}) directory.unpin(*reservation.entries[role]);
}

}  // namespace

TEST_CASE("readers run together, between the writers around them") {
  Graph graph;
  CHECK(add(graph, 1, {0, 4}, true));
  CHECK_FALSE(add(graph, 2, {0, 4}, false));
  CHECK_FALSE(add(graph, 3, {2, 4}, false));
  CHECK_FALSE(add(graph, 4, {3, 1}, true));
  CHECK(graph.finish(1) == Nodes{2, 3});
  CHECK(graph.finish(3).empty());
  CHECK(graph.finish(2) == Nodes{4});
  CHECK(graph.finish(4).empty());
  CHECK(graph.empty());
}

TEST_CASE("only overlapping rectangles of one matrix are ordered") {
  Graph graph;
  CHECK(add(graph, 1, {0, 4}, true));
  CHECK(add(graph, 2, {4, 4}, true));
  CHECK(add(graph, 3, {0, 4}, true, 2));
  CHECK_FALSE(add(graph, 4, {3, 2}, true));
  // The first write is only partly covered by the last, so it still counts.
  CHECK_FALSE(add(graph, 5, {0, 1}, false));
  CHECK(graph.finish(1) == Nodes{5});
  CHECK(graph.finish(2) == Nodes{4});
}

TEST_CASE("a task gets all of its memory or none") {
  CountingDevice device;
  Directory directory(device, Index{5} * 1024);
  const Directory::Reservation first = reserve(directory, 0, 0);
  CHECK_FALSE(directory.reserve(task_of(1, 1), 1).has_value());
  CHECK(device.live == 3);
  const Directory::Reservation second = reserve(directory, 0, 1);
  CHECK(second.entries[role_a] == first.entries[role_a]);
  CHECK(second.fresh == std::array{false, true, true, false});
  CHECK(directory.peak_bytes() == 5 * 1024);
}

TEST_CASE("the least recently used tile goes first, and its buffer serves again") {
  CountingDevice device;
  Directory directory(device, Index{4} * 1024);
  for (const Index column : {0, 1, 0, 2}) release(directory, reserve(directory, 0, column));
  CHECK(directory.holds(task_of(0, 0), role_b));
  CHECK_FALSE(directory.holds(task_of(0, 1), role_b));
  CHECK(device.allocations == 4);
}

TEST_CASE("no tile outlives its job, and unused buffers are released in the end") {
  CountingDevice device;
  Directory directory(device, Index{1} << 20);
  release(directory, reserve(directory, 0, 0));
  directory.end_job(1);
  CHECK_FALSE(directory.holds(task_of(0, 0), role_a));
  CHECK(device.live == 3);
  for (std::uint64_t job = 2; job < 10; ++job) directory.end_job(job);
  CHECK(device.live == 0);
}

TEST_CASE(
    "a device with less memory than its budget evicts, and a failed reservation leaves nothing") {
  CountingDevice device;
  device.capacity = 4;
  Directory directory(device, Index{1} << 20);
  for (Index i = 0; i < 5; ++i) release(directory, reserve(directory, i, i));
  reserve(directory, 5, 5);
  CHECK_THROWS_AS(directory.reserve(task_of(6, 6), 1), Failure);
  CHECK_FALSE(directory.holds(task_of(6, 6), role_a));
}

TEST_CASE("every partition covers each term exactly once") {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp)
  const auto up_to = [&](std::uint64_t most) { return 1 + static_cast<Index>(random() % most); };
  for (int round = 0; round < 500; ++round) {
    const std::uint64_t most = round % 2 == 0 ? 6 : 100000;
    const Box whole{{0, up_to(most)}, {0, up_to(most)}, {0, up_to(most)}};
    std::vector<double> weights{1};
    std::vector<Pace> paces{{0, 1e-6, 0, 0, 0, false}};
    for (int more = round % 8; more > 0; --more) {
      const auto cost = [&] { return static_cast<double>(up_to(1000)) * 1e-8; };
      weights.push_back(static_cast<double>(up_to(50) - 1));
      paces.push_back({cost(), cost(), cost(), 1e3 * cost(), 1e3 * cost(), more % 2 == 0});
    }
    for (const std::vector<Box>& boxes :
         {partition_by_pace(whole, paces), partition_by_weight(whole, weights),
          partition_depth(whole, weights)}) {
      double flops = 0;
      bool sound = boxes.size() == weights.size();
      for (const Box& box : boxes) {
        if (box.empty()) continue;
        flops += box.flops();
        sound &= whole.rows.covers(box.rows) && whole.columns.covers(box.columns) &&
                 whole.depth.covers(box.depth);
        for (const Box& other : boxes) {
          sound &= &other == &box || other.empty() || !box.rows.overlaps(other.rows) ||
                   !box.columns.overlaps(other.columns) || !box.depth.overlaps(other.depth);
        }
      }
      CAPTURE(round);
      REQUIRE(sound);
      REQUIRE(flops == whole.flops());
    }
  }
}

TEST_CASE("weights give work in proportion, and none for a weight of zero") {
  const Box whole{{0, 64}, {0, 64}, {0, 64}};
  const std::vector<Box> boxes = partition_by_weight(whole, std::array{3.0, 0.0, 1.0});
  CHECK(boxes[0].flops() == 0.75 * whole.flops());
  CHECK(boxes[1].empty());
  CHECK(boxes[2].flops() == 0.25 * whole.flops());
}

TEST_CASE("what is written and the rest make up a product, in an order that works in place") {
  constexpr Index edge = 12;
  const Matrix square = Matrix::borrow(nullptr, Type::f64, edge, edge, edge);
  std::mt19937 random(14);
  for (int trial = 0; trial < 300; ++trial) {
    INFO("trial ", trial);
    // Of each element, the depth that it has been given.
    std::array<std::array<Index, edge>, edge> depths{};
    Index misplaced = 0;
    const auto apply = [&](const Box& box) {
      for (Index i = box.rows.first; i < box.rows.end(); ++i) {
        for (Index j = box.columns.first; j < box.columns.end(); ++j) {
          Index& depth = depths.at(static_cast<std::size_t>(i)).at(static_cast<std::size_t>(j));
          misplaced += std::exchange(depth, box.depth.end()) != box.depth.first ? 1 : 0;
        }
      }
    };
    Written written;
    for (Index tile = 0; tile < 12; ++tile) {
      // A download may stop after some columns, and the host after some steps.
      const Range columns{tile / 4 * 4, static_cast<Index>(random() % 2 == 0 ? 4 : random() % 4)};
      for (Index step = 0, steps = static_cast<Index>(random() % 4); step < steps; ++step) {
        const Box box{{tile % 4 * 3, 3}, columns, {4 * step, 4}};
        written.expect();
        written.add(box);
        apply(box);
      }
    }
    written.for_rest({square, square, square}, apply);
    CHECK(misplaced == 0);
    for (const auto& row : depths) CHECK(std::ranges::count(row, edge) == edge);
  }
}
