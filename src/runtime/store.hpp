// A matrix that is cut into tiles: its home, and which versions of each tile are where.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "core/error.hpp"
#include "runtime/directory.hpp"
#include "sys/host_memory.hpp"

namespace tessera {

struct Call;
class Store;
struct Tile;

// The elements that one chain gives a tile. Chains are numbered in the order of their effects.
struct Version {
  enum class State : std::uint8_t { pending, ready, failed };
  static constexpr std::uint64_t never = UINT64_MAX;

  Store* store = nullptr;
  Tile* tile = nullptr;
  std::uint64_t identity = fresh_identity();
  std::uint64_t born = 0;       // the chain that makes it
  std::uint64_t ended = never;  // the chain that makes the next
  State state = State::pending;
  std::shared_ptr<const Failure> error = nullptr;
  Index readers = 0;  // uses by chains that have not ended

  // A ready version is at home, or else on just one device, where it is pinned.
  bool at_home = false;
  std::optional<std::size_t> holder = std::nullopt;
  std::list<Version*>::iterator held_position = {};
  // What devices may have of it. They evict any but the holder's without a word.
  std::vector<std::pair<std::size_t, Directory::Key>> copies = {};

  // For placement: a bit for each device that has it or is to get it, and when it should be ready.
  std::uint64_t expected_on = 0;
  double expected_at = 0;

  // How to make it again.
  std::shared_ptr<Call> maker = nullptr;
  std::size_t part = 0;
  Index chain = 0;

  [[nodiscard]] Directory::Key key() const;
  [[nodiscard]] bool is_lost() const { return state == State::ready && !at_home && !holder; }
};

struct Tile {
  Region region;
  std::list<Version> versions;  // the oldest first
  bool writing = false;         // a download to its home is under way

  // What a chain sees, or null if that is gone.
  Version* seen_by(std::uint64_t chain);
};

enum class Placement : std::uint8_t { automatic, pinned, replicated, row_shards, column_shards };

// The same placement, as the transpose of the matrix has it.
constexpr Placement turned(Placement placement, bool really) {
  if (!really || placement < Placement::row_shards) return placement;
  return placement == Placement::row_shards ? Placement::column_shards : Placement::row_shards;
}

class Store : public std::enable_shared_from_this<Store> {
 public:
  // Memory of the engine's, in the host's heap or shared with one device.
  struct Home {
    HostMemory memory = nullptr;
    std::unique_ptr<SharedBuffer> shared = nullptr;
    std::size_t device = 0;
    bool survives_fork = false;  // only a CPU driver's shared memory is ordinary memory
  };

  // `matrix` is the whole of it as it is stored. Without a home of its own it is the caller's, of
  // which only the stored triangle is touched.
  Store(const Matrix& matrix, Index tile_rows, Index tile_columns, Home home);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // Without an address, which it gets only when a step is bound.
  [[nodiscard]] const Matrix& shape() const { return shape_; }
  [[nodiscard]] Index tile_rows() const { return tile_rows_; }
  [[nodiscard]] Index tile_columns() const { return tile_columns_; }
  [[nodiscard]] bool is_borrowed() const { return !home.memory && !home.shared; }
  // Memory that is not coherent serves either its device or the host, never both.
  [[nodiscard]] bool changes_hands() const { return home.shared && !home.shared->coherent(); }

  Tile& tile_of(const Region& region);
  // The view, with its address at home.
  [[nodiscard]] Matrix at_home(Matrix view) const;
  // A rectangle of the home as it is stored.
  [[nodiscard]] Matrix stored(const Region& region) const;
  // The device that the placement gives a tile.
  [[nodiscard]] std::optional<std::size_t> owner_of(const Region& region) const;

  // Whether the home is up to date, and nothing is under way.
  [[nodiscard]] bool is_settled() const;
  // Makes the home the only version of each tile, without a word to any device.
  void start_afresh();
  // Takes new memory from the heap, with the elements if it `keeps` them, and returns the old.
  Home move_house(bool keeps);

  Home home;
  std::vector<Tile> tiles;

  Placement placement = Placement::automatic;  // in the order of storage
  std::vector<std::size_t> owners;
  Placement promised = Placement::automatic;  // what it will be once all calls so far have started

  // A call's temporary whose tiles are each written once. When it ends it keeps how they were made,
  // so that what was computed from them can be made again.
  bool remembers = false;
  bool dormant = false;  // it has ended, and has no home

  bool mapped = false;
  bool released = false;      // by its owner; it goes when nothing uses it
  Index lingering_bytes = 0;  // its size, from then until it has gone
  Index calls = 0;            // that have not ended
  Index commands = 0;         // that touch the home
  bool moving = false;        // it is to leave its home as soon as no command touches that
  // Of a home that changes hands.
  bool on_device = false;
  bool turning = false;
  int failed_turns = 0;
  bool unused_turn = false;  // no command has touched it since it changed hands

 private:
  Matrix shape_;
  std::byte* data_;
  Matrix triangle_;  // only its structure counts
  Index tile_rows_;
  Index tile_columns_;
};

}  // namespace tessera
