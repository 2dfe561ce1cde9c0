// What the flow saves when it has no memory for its books: all that is at home or held whole, and
// how far each chain has brought its home. Nothing here allocates but `keep_marks`.
#include <algorithm>

#include "core/shortage.hpp"
#include "runtime/flow.hpp"

namespace tessera {

void Call::keep_marks() {
  marks.reserve(parts.size());
  for (const TileOperation& part : parts) marks.emplace_back(static_cast<std::size_t>(part.chains));
}

// Null if the call keeps none.
std::shared_ptr<Call::Mark> Flow::mark_of(const std::shared_ptr<Call>& call, std::size_t part,
                                          Index chain) {
  if (!call || call->marks.empty()) return nullptr;
  return {call, &call->marks[part][static_cast<std::size_t>(chain)]};
}

void Flow::note(const Completion& completion) noexcept {
  --in_flight_;
  for (Post& post : posts_) {
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      if (!post.running[lane] || post.lanes[lane].front().command.ticket != completion.ticket)
        continue;
      const Order& order = post.lanes[lane].front();
      const Step& step = order.command.step->step;
      if (!completion.failed &&
          (step.kernel == Kernel::to_device || step.kernel == Kernel::to_host))
        runs_short([&] { hand_over(*order.homes.front(), step.kernel == Kernel::to_device); });
      if (!order.mark) return;
      // A download to a borrowed home writes all of its tile or nothing.
      if (!completion.failed || completion.elements_written > 0) {
        *order.mark = order.reaches;
      } else if (step.kernel == Kernel::cholesky && *step.info != 0) {
        order.mark->stage = Call::Mark::refused;
      }
      return;
    }
  }
}

void Flow::disown(Version& version) {
  if (version.holder)
    posts_[*std::exchange(version.holder, std::nullopt)].held.erase(version.held_position);
}

void Flow::fail(Version& version, const std::shared_ptr<const Failure>& error) {
  disown(version);
  version.state = Version::State::failed;
  version.error = error;
  version.at_home = false;
  version.maker = nullptr;
}

// Leaves the tile with just its latest version, which has failed unless it is somewhere whole.
void Flow::salvage(Tile& tile, const std::shared_ptr<const Failure>& error) {
  std::list<Version>& versions = tile.versions;
  tile.writing = false;
  // Those of maps have no maker, and the elements of the version before.
  while (versions.back().state == Version::State::pending && !versions.back().maker) {
    Version& last = versions.back();
    if (last.at_home) {
      last.state = Version::State::ready;
    } else if (versions.size() > 1 && std::prev(versions.end(), 2)->ended == last.born) {
      versions.pop_back();
    } else {
      break;
    }
  }
  for (; versions.size() > 1; versions.pop_front()) disown(versions.front());
  Version& latest = versions.back();
  latest.ended = Version::never;
  latest.readers = 0;
  if (latest.state == Version::State::pending || latest.is_lost()) fail(latest, error);
}

void Flow::abandon(const std::exception_ptr& cause) noexcept {
  std::shared_ptr<const Failure> error = shortage_;
  try {
    std::rethrow_exception(cause);
  } catch (const Failure& failure) {
    runs_short([&] { error = shared(failure); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): nothing else is thrown but for a shortage.
  }
  for (Post& post : posts_) {
    post.waiting.clear();
    post.open.clear();
    for (std::deque<Order>& lane : post.lanes) lane.clear();
    post.running = {};
    post.uploaded = last_ticket_;
    post.sum_bytes = post.leaving_bytes = 0;
    post.backlog = 0;
    post.crowded = false;
  }
  own_host_.forget_commands();
  chains_ = 0;
  stalled_ = rested_ = false;

  for (const auto& [address, store] : stores_) {
    store->calls = store->commands = 0;
    store->turning = store->moving = store->unused_turn = false;
    for (Tile& tile : store->tiles) salvage(tile, error);
  }
  // What calls had yet to write must not pass for their result.
  for (const std::shared_ptr<Call>& call : unlowered_) {
    for (; !call->maps && call->part_ < call->parts.size(); ++call->part_, call->chain_ = 0) {
      const TileOperation& part = call->parts[call->part_];
      for (; call->chain_ < part.chains; ++call->chain_) {
        const TileChain plan = part.chain(call->chain_);
        if (plan.tile && plan.stages > 0)
          fail(call->store_of(*plan.tile).tile_of(plan.tile->region).versions.back(), error);
      }
    }
  }
  unlowered_.clear();
  for (const std::shared_ptr<Call>& call : open_calls_) {
    call->done = call->abandoned = true;
    if (!call->error) call->error = error;
    if (call->on_end) std::exchange(call->on_end, nullptr)(*call);
  }
  open_calls_.clear();

  std::erase_if(stores_, [&](const auto& entry) {
    Store& store = *entry.second;
    if (!store.released) return false;
    for (Tile& tile : store.tiles) disown(tile.versions.back());
    if (store.home.shared) posts_[store.home.device].lent.erase(&store);
    store.lingering_bytes = 0;
    store.dormant = false;
    store.home = {};
    store.tiles.clear();
    return true;
  });
  lingering_bytes_ = 0;
  retired_.clear();
  retired_stores_.clear();
  for (Post& post : posts_) {
    for (const Version* version : post.held)
      post.station->directory->take(*post.station->directory->find(version->key()));
  }
}

}  // namespace tessera
