// The order of versions, the directory and the partitions, each alone.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <utility>

#include "core/error.hpp"
#include "plan/partition.hpp"
#include "runtime/coherence.hpp"
#include "runtime/directory.hpp"
#include "runtime/written.hpp"

using namespace tessera;

namespace {

// As chain `number` does when it is lowered.
Version& add_version(Tile& tile, std::uint64_t number) {
  tile.versions.back().ended = number;
  return tile.versions.emplace_back(Version{.tile = &tile, .born = number});
}

// It has room for `capacity` buffers.
struct CountingDevice final : Device {
  struct Counted final : Buffer {
    explicit Counted(int& live) : live(++live) {}
    ~Counted() override { --live; }
    int& live;
  };

  [[nodiscard]] const DeviceInfo& info() const override { return description; }
  [[nodiscard]] bool supports(const Step& /*step*/) const override { return false; }
  [[nodiscard]] std::vector<Family> families(Type /*type*/) const override { return {}; }
  [[nodiscard]] Footprint footprint(const Product& /*tile*/, Family /*family*/) const override {
    return {};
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

Directory::Key key_of(Role role, Index index) { return {{1, {index, 1}, {}}, role}; }

using Grants = std::array<Directory::Grant, 3>;

// For a step on a tile of A, one of B and a sum of its own, each of 1024 bytes.
bool try_to_reserve(Directory& directory, Index row, Index column, Grants& grants) {
  const std::array<Directory::Need, 3> needs{
      {{key_of(role_a, row), 1024, 1},
       {key_of(role_b, column), 1024, 1},
       {{{fresh_identity(), {}, {}}}, 1024, 1, false, true}}};
  return directory.reserve(needs, grants);
}

Grants reserve(Directory& directory, Index row, Index column) {
  Grants grants;
  REQUIRE(try_to_reserve(directory, row, column, grants));
  return grants;
}

void release(Directory& directory, const Grants& grants) {
  for (const Directory::Grant& grant : grants) directory.unpin(*grant.entry);
}

}  // namespace

TEST_CASE("readers run together, between the writers around them") {
  TiledMatrix tiled(Matrix::borrow(nullptr, Type::f32, 4, 4, 4), 4, 4, {});
  Tile& tile = tiled.tiles.front();
  Version& first = add_version(tile, 1);
  const Version& second = add_version(tile, 4);
  CHECK(tile.seen_by(2) == &first);
  CHECK(tile.seen_by(3) == &first);
  CHECK(tile.seen_by(5) == &second);
  CHECK(Coherence::may_replace(first, nullptr));
  CHECK_FALSE(Coherence::may_replace(second, nullptr));
  first.state = Version::State::ready;
  first.readers = 2;
  CHECK_FALSE(Coherence::may_replace(second, &first));
  first.readers = 1;
  CHECK_FALSE(Coherence::may_replace(second, nullptr));
  CHECK(Coherence::may_replace(second, &first));
}

TEST_CASE("only the writers of one tile are ordered") {
  TiledMatrix tiled(Matrix::borrow(nullptr, Type::f32, 8, 4, 8), 4, 4, {});
  const auto writer = [&](Range rows, std::uint64_t number) {
    return Coherence::may_replace(add_version(tiled.tile_of({0, rows, {0, 4}}), number), nullptr);
  };
  CHECK(writer({0, 4}, 1));
  CHECK(writer({4, 4}, 2));
  CHECK_FALSE(writer({3, 1}, 3));
  CHECK_FALSE(writer({5, 2}, 4));
}

TEST_CASE("a step gets all of its memory or none") {
  CountingDevice device;
  Directory directory(device, Index{5} * 1024);
  const Grants first = reserve(directory, 0, 0);
  Grants none;
  CHECK_FALSE(try_to_reserve(directory, 1, 1, none));
  CHECK(device.live == 3);
  const Grants second = reserve(directory, 0, 1);
  CHECK(second[role_a].entry == first[role_a].entry);
  CHECK((!second[role_a].fresh && second[role_b].fresh && second[role_c].fresh));
  CHECK(directory.peak_bytes() == 5 * 1024);
}

TEST_CASE("the least recently used tile goes first, and its buffer serves again") {
  CountingDevice device;
  Directory directory(device, Index{4} * 1024);
  for (const Index column : {0, 1, 0, 2}) release(directory, reserve(directory, 0, column));
  CHECK(directory.holds(key_of(role_b, 0)));
  CHECK_FALSE(directory.holds(key_of(role_b, 1)));
  CHECK(device.allocations == 4);
}

TEST_CASE("no tile outlives its job, and unused buffers are released in the end") {
  CountingDevice device;
  Directory directory(device, Index{1} << 20);
  release(directory, reserve(directory, 0, 0));
  directory.end_job(1);
  CHECK_FALSE(directory.holds(key_of(role_a, 0)));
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
  Grants none;
  CHECK_THROWS_AS(try_to_reserve(directory, 6, 6, none), Failure);
  CHECK_FALSE(directory.holds(key_of(role_a, 6)));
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
    written.for_rest({{0, edge}, {0, edge}, {0, edge}}, apply);
    CHECK(misplaced == 0);
    for (const auto& row : depths) CHECK(std::ranges::count(row, edge) == edge);
  }
}
