// What becomes of the chains and tiles of a device that has failed.
#include <algorithm>

#include "runtime/flow.hpp"

namespace tessera {

namespace {

std::shared_ptr<const Failure> loss(const std::string& why) {
  return shared(Failure(Fault::device,
                        "part of a matrix was lost ({}), and what it was computed from is no "
                        "longer there; write the matrix again",
                        why));
}

// Gives each a home again, in which all of its tiles count as lost.
std::vector<Store*> wake_temporaries(const std::shared_ptr<Call>& call) {
  std::vector<Store*> woken;
  for (const std::shared_ptr<Store>& store : call->stores) {
    if (!store->dormant) continue;
    store->move_house(false);
    store->dormant = false;
    for (Tile& tile : store->tiles) {
      Version& version = tile.versions.back();
      if (version.born != 0) version.maker = call;
    }
    woken.push_back(store.get());
  }
  return woken;
}

}  // namespace

// Drops what a lost device has not started. Once it is quiet its chains start again elsewhere, and
// its tiles are fetched if it still allows that, and else made again.
bool Flow::wind_down(std::size_t device) {
  Post& post = posts_[device];
  bool changed = false;

  for (const Lane lane : {lane_upload, lane_compute, lane_download}) {
    std::deque<Order>& orders = post.lanes[lane];
    for (std::size_t index = orders.size(); index-- > (post.running[lane] ? 1U : 0U);) {
      const bool saves_data = orders[index].written_back != nullptr
                                  ? !post.unreadable()
                                  : orders[index].command.step->step.kernel == Kernel::to_host;
      if (saves_data) continue;
      Order order = std::move(orders[index]);
      orders.erase(orders.begin() + static_cast<std::ptrdiff_t>(index));
      end_order(device, order, {.failed = true, .error = {}});
      changed = true;
    }
  }
  if (!post.idle() || !leave_homes(device)) return changed;

  changed |= !post.open.empty();
  while (!post.open.empty()) rewind(device, post.open.begin());
  // One that has only run out of memory comes back, and may be the only one that can do them.
  if (post.station->smaller_budget == 0) {
    changed |= !post.waiting.empty();
    for (Chains waiting = std::exchange(post.waiting, {}); !waiting.empty();)
      enqueue(waiting, waiting.begin());
    post.backlog = 0;
    for (Store* store : post.lent) claim(std::array{Claim{store, false}});
  }

  if (post.held.empty()) {
    post.failed_downloads = 0;
    return changed;
  }

  if (make_room(device, 0)) return true;
  if (!post.unreadable()) return changed;
  const std::list<Version*> lost = post.held;
  std::vector<Tile*> tiles;
  for (Version* version : lost) {
    forget_copies(*version);
    tiles.push_back(version->tile);
  }
  const std::string why = fmt::format("device {} failed", post.station->device->info().id);
  for (Version* version : lost) recover(*version, why);
  for (Tile* tile : tiles) sweep(*tile);
  return true;
}

// The host cannot get at it, so all that was at home is lost.
void Flow::lose_home(Store& store, const std::string& why) {
  posts_[store.home.device].lent.erase(&store);
  store.move_house(false);
  for (Chain& chain : posts_[host_].open) {
    if (chain.output == nullptr || chain.output->store != &store) continue;
    if (chain.plan.updates || chain.came_from != host_) chain.error = loss(why);
    chain.stage = 0;
    chain.next = 0;
    chain.steps.clear();
  }
  for (Tile& tile : store.tiles) {
    for (Version& version : tile.versions) {
      if (std::exchange(version.at_home, false)) forget_copies(version);
    }
  }
  for (Tile& tile : store.tiles) {
    for (Version& version : tile.versions) recover(version, why);
  }
  for (Tile& tile : store.tiles) sweep(tile);
}

// The home may have been lost after the map's first chains had ended.
void Flow::confirm_map(Call& call) {
  for (Tile& tile : call.stores.front()->tiles) {
    Version& version = tile.versions.back();
    if (version.state != Version::State::failed) continue;
    const TileChain plan = call.parts.front().chain(0);
    if (!plan.tile || plan.updates) {
      call.error = version.error;
      return;
    }
    version.state = Version::State::ready;
    version.at_home = true;
  }
}

// A silent device may wake up and write where its chains were working. One that has a home which
// changes hands keeps the host from it anyway. Returns whether all have moved.
bool Flow::leave_homes(std::size_t device) {
  if (posts_[device].station->state < DeviceState::silent) return true;
  bool all = true;
  for (const Chain& chain : posts_[device].open) {
    if (chain.output == nullptr || chain.sum != nullptr) continue;
    Store& store = *chain.output->store;
    if (!store.home.shared || store.changes_hands()) continue;
    store.moving = true;
    if (store.commands == 0) store.move_house(true);
    all &= !store.moving;
  }
  return all;
}

// Closes a chain without a result, and places it again.
void Flow::rewind(std::size_t device, Chains::iterator chain, std::optional<std::size_t> to) {
  Post& post = posts_[device];
  if (chain->sum != nullptr) {
    post.sum_bytes -= chain->sum->bytes;
    post.station->directory->unpin(*std::exchange(chain->sum, nullptr));
    forget_copies(*chain->output);
  }
  post.backlog -= chain->seconds;
  chain->declined = false;
  chain->stage = 0;
  chain->next = 0;
  chain->steps.clear();
  // Elsewhere it could be placed straight back, before the chain that it makes way for.
  enqueue(post.open, chain, to || post.station->lost ? to : std::optional(device));
}

// Has a lost version made again if all that went into it remains, and else fails it.
void Flow::recover(Version& version, const std::string& why) {
  if (!version.is_lost()) return;
  const auto is_whole = [](const std::shared_ptr<Store>& store) { return !store->tiles.empty(); };
  bool possible = version.maker != nullptr && std::ranges::all_of(version.maker->stores, is_whole);
  std::vector<Store*> woken;
  Chains made;
  if (possible) {
    for (const std::shared_ptr<Store>& store : version.maker->stores)
      stores_.try_emplace(store.get(), store);
    woken = wake_temporaries(version.maker);
    const TileChain plan = version.maker->parts[version.part].chain(version.chain);
    made.push_back({version.maker, version.part, version.chain, plan, version.born, version.born,
                    &version, true});
    for_inputs(made.front(), [&](Version* input) {
      if (input != nullptr) recover(*input, why);
      // A download may be overwriting it just now.
      possible &= input != nullptr && input->state != Version::State::failed &&
                  !(input->at_home && input->tile->writing);
    });
  }
  if (!possible) {
    version.state = Version::State::failed;
    version.error = loss(why);
    for (Store* store : woken) retire_if_unused(*store);
    return;
  }
  version.state = Version::State::pending;
  for_inputs(made.front(), [](Version* input) { ++input->readers; });
  for (const std::shared_ptr<Store>& store : version.maker->stores) ++store->calls;
  ++chains_;
  enqueue(made, made.begin());
}

}  // namespace tessera
