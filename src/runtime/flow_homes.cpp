// How versions go home, and when they and their stores end.
#include <algorithm>

#include "runtime/flow.hpp"

namespace tessera {

// Whether nothing but `own_input`'s reader, its own chain, still needs an older version.
bool Flow::may_replace(const Version& version, const Version* own_input) {
  if (version.tile->writing) return false;
  for (const Version& older : version.tile->versions) {
    if (&older == &version) break;
    if (older.state == Version::State::pending || older.readers > (&older == own_input ? 1 : 0))
      return false;
  }
  return true;
}

// The home now has this version, or is about to. The older ones are gone for good.
void Flow::take_home(Version& version) {
  for (Version& older : version.tile->versions) {
    if (&older == &version) break;
    older.at_home = false;
    older.maker = nullptr;
    forget_copies(older);
  }
}

// Whether each side may use its home now. The others are handed over as soon as they are free.
bool Flow::claim(std::span<const Claim> claims) {
  bool granted = true;
  bool turned = false;
  for (const auto& [store, for_device] : claims) {
    granted &= !store->moving;
    if (!store->changes_hands() || (!store->turning && store->on_device == for_device)) continue;
    granted = false;
    // Two steps could take it from each other for ever. So whoever asked gets to use it, and if
    // that cannot, one other gets its way.
    if (store->commands > 0 || (store->unused_turn && !stalled_ && chains_ > 0)) continue;
    turned = store->turning = true;
    Order order;
    order.homes = {store};
    order.keeps = store->shared_from_this();
    queue(store->home.device, lane_download,
          {Step::of(for_device ? Kernel::to_device : Kernel::to_host,
                    store->at_home(store->shape()))},
          std::move(order));
  }
  stalled_ &= !turned;
  return granted;
}

void Flow::hand_over(Store& store, bool to_device) {
  store.on_device = to_device;
  std::set<Store*>& lent = posts_[store.home.device].lent;
  to_device ? void(lent.insert(&store)) : void(lent.erase(&store));
}

void Flow::end_turn(Store& store, bool to_device, const Completion& completion) {
  constexpr int most_tries = 3;
  store.turning = false;
  store.unused_turn = !completion.failed;
  if (!completion.failed) store.failed_turns = 0;
  // A silent device may take it at any time.
  if (!completion.failed || (to_device && completion.fault == Fault::silent))
    hand_over(store, to_device);
  if (!completion.failed || to_device || ++store.failed_turns < most_tries) return;
  lose_home(store, completion.error);
}

bool Flow::download(std::size_t device, Version& version, Directory::Entry& from, Chain* chain) {
  Store& store = *version.store;
  if (!may_replace(version, chain != nullptr ? chain->old() : nullptr) ||
      !claim(std::array{Claim{&store, false}}))
    return false;
  const Matrix tile = store.stored(version.tile->region);
  BoundStep copy{Step::of(Kernel::copy, tile, {tile})};
  copy.inputs[0] = {from.buffer.get(), 0, tile.rows()};
  // Should it fail, the tile is made again from what the home holds now.
  copy.all_or_nothing = chain != nullptr || store.is_borrowed();
  version.tile->writing = true;
  posts_[device].leaving_bytes += from.bytes;
  Order order;
  order.chain = chain;
  order.written_back = &version;
  order.mark = mark_of(version.maker, version.part, version.chain);
  order.reaches.stage = chain != nullptr ? chain->stage : INT64_MAX;
  order.pins = {&from};
  order.homes = {&store};
  queue(device, lane_download, copy, std::move(order));
  return true;
}

bool Flow::write_back(Version& version) {
  const std::size_t device = *version.holder;
  const Post& post = posts_[device];
  return !post.unreadable() &&
         download(device, version, *post.station->directory->find(version.key()), nullptr);
}

void Flow::end_download(std::size_t device, const Order& order, const Completion& completion) {
  Post& post = posts_[device];
  Version& version = *order.written_back;
  Tile& tile = *version.tile;
  tile.writing = false;
  post.leaving_bytes -= size_class(version.store->stored(tile.region).bytes());
  const bool arrived = !completion.failed || completion.elements_written ==
                                                 tile.region.rows.count * tile.region.columns.count;
  if (arrived || completion.elements_written > 0) take_home(version);
  post.failed_downloads = arrived ? 0 : post.failed_downloads + 1;
  if (!arrived) return sweep(tile);
  if (Chain* chain = order.chain) {
    // The host goes on from here, whatever becomes of the device.
    post.sum_bytes -= chain->sum->bytes;
    post.station->directory->unpin(*std::exchange(chain->sum, nullptr));
    forget_copies(version);
    go_on_at_home(*chain);
  } else {
    version.at_home = true;
    let_go(version);
    // On the host's cores a copy from home costs what one within the device does, and the buffer,
    // which is in the cache, is better used for the next tile.
    if (version.store->is_borrowed() && post.station->device->info().runs_on_host_cores())
      post.station->directory->discard(version.key());
  }
  sweep(tile);
}

// Sends tiles home until no more than that part of the budget will be pinned, but with 0 only
// as many as keep the link busy. Returns whether it sent any.
bool Flow::make_room(std::size_t device, double keep) {
  constexpr std::size_t most_queued = 2;
  Post& post = posts_[device];
  const Directory& directory = *post.station->directory;
  const auto enough = [&] {
    return post.lanes[lane_download].size() >= most_queued ||
           static_cast<double>(directory.pinned_bytes() - post.leaving_bytes) <=
               keep * static_cast<double>(directory.budget());
  };
  bool sent = false;
  for (const bool placed : {false, true}) {
    for (Version* version : post.held) {
      if (enough()) return sent;
      if ((version->store->placement != Placement::automatic) == placed)
        sent |= write_back(*version);
    }
    // Placed tiles go only when a step cannot be bound otherwise.
    if (keep > 0 || !post.idle()) break;
  }
  return sent;
}

// Takes over the pin of the chain that made it.
void Flow::hold(Version& version, std::size_t device) {
  std::list<Version*>& held = posts_[device].held;
  auto position = held.end();
  if (version.store->is_borrowed())
    position = std::ranges::find_if(held, [](Version* one) { return !one->store->is_borrowed(); });
  version.held_position = held.insert(position, &version);
  version.holder = device;
}

void Flow::let_go(Version& version) {
  if (!version.holder) return;
  Post& post = posts_[*std::exchange(version.holder, std::nullopt)];
  post.held.erase(version.held_position);
  post.station->directory->unpin(*post.station->directory->find(version.key()));
}

void Flow::forget_copies(Version& version) {
  let_go(version);
  for (const auto& [device, key] : std::exchange(version.copies, {}))
    posts_[device].station->directory->discard(key);
}

// Drops the versions that nothing will read. One that is still at home stays on record, since lost
// tiles may be made again from it.
void Flow::sweep(Tile& tile) {
  if (tile.writing) return;
  tile.versions.remove_if([&](Version& version) {
    if (version.ended == Version::never || version.readers > 0 ||
        version.state == Version::State::pending) {
      return false;
    }
    forget_copies(version);
    return !version.at_home;
  });
}

void Flow::release(Store& store) {
  store.released = true;
  // No call has named it, so no device knows of it.
  if (!stores_.contains(&store)) {
    store.home = {};
    return store.tiles.clear();
  }
  store.lingering_bytes = store.is_borrowed() ? 0 : store.shape().bytes();
  lingering_bytes_ += store.lingering_bytes;
  rested_ = false;
  retire_if_unused(store);
}

// What is left is a husk, for the calls on record that name it.
void Flow::retire_if_unused(Store& store) {
  if (!store.released || store.calls > 0 || store.commands > 0) return;
  lingering_bytes_ -= std::exchange(store.lingering_bytes, 0);
  for (Tile& tile : store.tiles) {
    for (Version& version : tile.versions) forget_copies(version);
  }
  if (store.home.shared) posts_[store.home.device].lent.erase(&store);
  std::vector<Tile>& ended = retired_.emplace_back();
  store.home = {};
  const auto forget = [&] { retired_stores_.insert(stores_.extract(&store)); };
  if (!store.remembers) {
    ended.swap(store.tiles);
    return forget();
  }
  store.dormant = true;
  // Its versions must not hold their maker, which holds it.
  std::list<Version>& makers = ended.emplace_back().versions;
  for (Tile& tile : store.tiles) {
    makers.splice(makers.end(), tile.versions, tile.versions.begin(),
                  std::prev(tile.versions.end()));
    Version& last = tile.versions.back();
    last.at_home = false;
    if (last.maker) makers.push_back({.maker = std::move(last.maker)});
  }
  forget();
}

void Flow::set_placement(Store& store, Placement placement, std::vector<std::size_t> owners) {
  store.placement = placement;
  store.owners = std::move(owners);
  for (const Tile& tile : store.tiles) {
    for (const Version& version : tile.versions) {
      for (const auto& [device, key] : version.copies)
        posts_[device].station->directory->unplace(key);
    }
  }
}

std::vector<Index> Flow::census(const Store& store) const {
  std::vector<Index> counts(posts_.size());
  for (const Tile& tile : store.tiles) {
    const Version& version = tile.versions.back();
    if (version.state != Version::State::ready) continue;
    for (std::size_t device = 0; device < host_; ++device) {
      const Directory* directory = posts_[device].station->directory.get();
      const bool shares = version.at_home && store.home.shared && store.home.device == device;
      if (shares || (directory != nullptr && directory->holds(version.key()))) ++counts[device];
    }
    if (version.at_home) ++counts[host_];
  }
  return counts;
}

}  // namespace tessera
