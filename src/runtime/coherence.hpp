// Where the versions of tiles are: how they go home, which side may use a home in coarse-grained
// SVM, and when versions and their matrices end.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "runtime/device_queue.hpp"

namespace tessera {

class Coherence {
 public:
  // What the scheduler tells of its chains on tiled matrices.
  struct Activity {
    std::size_t chains = 0;
    bool stalled = false;  // a pass has found nothing to do, and no command of theirs is under way
  };
  // A home, and whether it is its device that is to use it.
  using Claim = std::pair<TiledMatrix*, bool>;

  Coherence(std::vector<DeviceQueue>& queues, Activity& activity)
      : queues_(queues), activity_(activity), holdings_(queues.size()) {}

  // ---- Matrices

  void enter(const std::shared_ptr<TiledMatrix>& tiled) {
    matrices_.try_emplace(tiled.get(), tiled);
  }
  // By its owner. It retires once no call or command uses it.
  void release(TiledMatrix& tiled);
  // The call, or a repeated chain of it, no longer uses its matrices.
  void leave(const Call& call);
  void retire_if_unused(TiledMatrix& tiled);
  // Frees what has retired, to which the scheduler may refer until the end of a pass.
  void end_pass() noexcept;
  // Of the matrices that have been released, and that calls still keep.
  [[nodiscard]] Index lingering_bytes() const { return lingering_bytes_; }
  void set_placement(TiledMatrix& tiled, Placement placement, std::vector<std::size_t> owners);
  // The tiles that are up to date on each device, and last at home.
  [[nodiscard]] std::vector<Index> census(const TiledMatrix& tiled) const;

  // ---- Versions

  // Whether nothing but `own_input`'s reader, its own chain, still needs an older version.
  static bool may_replace(const Version& version, const Version* own_input);
  // The home now has this version, or is about to. The older ones are gone for good.
  void take_home(Version& version);
  // The device has the only copy, and takes over the pin of the chain that made it.
  void hold(Version& version, std::size_t device);
  void touch(Version& version);
  [[nodiscard]] const std::list<Version*>& held(std::size_t device) const {
    return holdings_[device].held;
  }
  void forget_copies(Version& version);
  // Drops the versions that nothing will read.
  void sweep(Tile& tile);

  // ---- Write-back. Each returns whether it has queued a download.

  // With a chain, of what that has made so far.
  bool download(std::size_t device, Version& version, Directory::Entry& from, ChainState* chain);
  bool write_back(Version& version);
  bool write_back_borrowed(std::size_t device);
  // Until no more than that part of the budget will be pinned, but with 0 only as many as keep the
  // link busy.
  bool make_room(std::size_t device, double keep);
  // Returns whether all of the tile has arrived.
  bool end_download(std::size_t device, const Queued& queued, const Completion& completion);
  // What it holds is lost. That may be the only copy, so one failure is too few.
  [[nodiscard]] bool is_unreadable(std::size_t device) const;
  void forgive(std::size_t device) { holdings_[device].failed_downloads = 0; }

  // ---- Homes in coarse-grained SVM

  // Whether each side may use its home now. The others are mapped or unmapped once they are free.
  bool claim(std::span<const Claim> claims);
  void set_side(TiledMatrix& tiled, bool on_device);
  // Returns false if the host is never to get at the home again.
  bool end_mapping(TiledMatrix& tiled, bool to_device, const Completion& completion);
  // The homes that the device has.
  [[nodiscard]] const std::set<TiledMatrix*>& unmapped(std::size_t device) const {
    return holdings_[device].unmapped;
  }

  // ---- For a scheduler that starts afresh, in this order. None needs memory.

  // Leaves each tile with just its latest version, which has failed unless it is somewhere whole.
  void salvage(const std::shared_ptr<const Failure>& error) noexcept;
  void fail(Version& version, const std::shared_ptr<const Failure>& error) noexcept;
  // Ends the released matrices, and pins what is held again.
  void restart() noexcept;

 private:
  struct Holdings {
    std::list<Version*> held;  // what is nowhere else: the caller's, then the least recently used
    std::set<TiledMatrix*> unmapped;
    Index leaving_bytes = 0;   // being written back
    int failed_downloads = 0;  // in a row
  };
  using Matrices = std::map<const TiledMatrix*, std::shared_ptr<TiledMatrix>>;

  void let_go(Version& version);
  void disown(Version& version) noexcept;
  void salvage(Tile& tile, const std::shared_ptr<const Failure>& error) noexcept;

  std::vector<DeviceQueue>& queues_;
  Activity& activity_;
  std::vector<Holdings> holdings_;
  Matrices matrices_;  // that calls have named, until they retire
  std::vector<std::vector<Tile>> retired_tiles_;
  Matrices retired_;
  Index lingering_bytes_ = 0;
};

}  // namespace tessera
