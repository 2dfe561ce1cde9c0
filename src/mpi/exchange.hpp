// Moves elements from one spread to another. Each goes straight from a rank that has it to those
// that want it, so unlike blocks, offsets and transposes need no redistribution beforehand.
#pragma once

#include <memory>
#include <vector>

#include "distributed.hpp"

namespace tessera::mpi {

// Memory that counts as the grid's workspace. It only grows, and growing loses its contents.
class Workspace {
 public:
  explicit Workspace(Grid& grid) : grid_(grid) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { release(); }

  std::byte* reserve(Index bytes);
  Block block(const Block& like, Index rows, Index columns);

 private:
  void release();

  Grid& grid_;
  std::byte* memory_ = nullptr;
  Index bytes_ = 0;
};

// One round of messages with all of its memory, so that nothing can fail once it has begun.
struct Round {
  struct Copy {
    Selection from;
    Selection to;
    Merge how;
  };

  void run(Grid& grid) const;

  std::vector<Copy> before;
  std::vector<Message> sends;
  std::vector<Message> receives;
  std::vector<Copy> after;
};

// Collects moves, which every rank must ask for alike, and makes them in one round. No move may
// write what another of its round reads.
class Exchange {
 public:
  explicit Exchange(Grid& grid) : grid_(grid), staging_(grid) {}

  // `source` and `target` are this rank's shares of `from` and `to`. With Merge::add, an element
  // gets the sum of all ranks that have it, in an order that depends only on the grid.
  void move(const Spread& from, const Block& source, const Spread& to, const Block& target,
            Merge how = Merge::replace);

  // This rank's share of `to`, which is there after `run`. It is a part of `source` if that has it
  // in one piece, and otherwise lies in `room`.
  Block fetch(const Spread& from, const Block& source, const Spread& to, Workspace& room);

  // The moves so far. It touches no element, and holds for as long as no workspace grows.
  Round plan();
  void run() { plan().run(grid_); }

 private:
  // Elements that cross the network, through the staging memory unless they can do so in place.
  struct Parcel {
    Selection elements;
    Merge how;
    std::vector<int> peers;

    [[nodiscard]] bool travels_in_place() const;
    [[nodiscard]] Block packed_at(std::byte* memory) const;
  };

  void plan_sends(const Spread& from, const Block& source, const Spread& to);
  void plan_receives(const Spread& from, const Spread& to, const Block& target, Merge how);
  [[nodiscard]] Selection shared_with(const Block& block, const Spread& own, const Spread& other,
                                      const Place& peer) const;

  Grid& grid_;
  Workspace staging_;
  std::vector<Parcel> outgoing_;
  std::vector<Parcel> incoming_;
  std::vector<Round::Copy> copies_;
};

}  // namespace tessera::mpi
