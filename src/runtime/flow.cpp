// The life of calls and chains.
#include "runtime/flow.hpp"

#include <algorithm>
#include <tuple>

namespace tessera {
namespace {

// Chains that exist at once: no group is begun above a third of it, and the largest fits the rest.
constexpr std::size_t chains_for_two_devices = 900;
// Chains that a device opens while it looks for a step that is ready, beyond the group in hand.
constexpr std::size_t most_open = 48;
// Parts of a budget: what open chains may hold, and what may be pinned before tiles go home.
constexpr double for_sums = 0.6;
constexpr double for_pins = 0.65;

}  // namespace

Store& Call::store_of(const Matrix& view) const {
  for (const std::shared_ptr<Store>& store : stores) {
    if (store->shape().region.matrix == view.region.matrix) return *store;
  }
  throw Failure(Fault::internal, "a step names a matrix that its call does not");
}

std::vector<Step> Flow::Chain::steps_of(Index of_stage) const {
  std::vector<Step> made;
  for_steps(of_stage, [&](const Step& step) { made.push_back(step); });
  return made;
}

bool Flow::Chain::owns(const Matrix& view) const {
  return plan.tile && plan.tile->region.matrix == view.region.matrix &&
         plan.tile->region.rows.covers(view.region.rows) &&
         plan.tile->region.columns.covers(view.region.columns);
}

Version* Flow::Chain::version_of(const Matrix& view) const {
  Store& store = call->store_of(view);
  return store.tiles.empty() ? nullptr : store.tile_of(view.region).seen_by(number);
}

Version* Flow::Chain::old() const { return plan.updates ? version_of(*plan.tile) : nullptr; }

bool Flow::Post::idle() const {
  return std::ranges::all_of(lanes, [](const auto& lane) { return lane.empty(); });
}

// A card needs some steps queued to cover their uploads; elsewhere one covers the hand-over.
bool Flow::Post::has_room_in_queue() const {
  const std::size_t depth = station->device->info().runs_on_host_cores() ? 2 : 6;
  return lanes[lane_compute].size() < depth && lanes[lane_upload].size() < 2 * depth;
}

Flow::Flow(const std::vector<Station*>& stations, CompletionSink& sink, const Observer& observer)
    : sink_(sink), observer_(observer), host_(stations.size()) {
  for (Station* station : stations) posts_.emplace_back().station = station;
  posts_.emplace_back().station = &own_host_;
}

Flow::~Flow() = default;

void Flow::attach_host(Device& host, bool by_weight) {
  own_host_.directory = std::make_unique<Directory>(host, 0);
  own_host_.device = &host;
  by_weight_ = by_weight;
}

std::size_t Flow::commands(std::size_t device) const {
  std::size_t count = 0;
  for (const std::deque<Order>& lane : posts_[device].lanes) count += lane.size();
  return count;
}

bool Flow::occupies(std::size_t device) const {
  const Post& post = posts_[device];
  return !post.idle() || !post.open.empty() || !post.held.empty();
}

void Flow::submit(const std::shared_ptr<Call>& call, FunctionRef<void()> admit) {
  Calls opened{call};
  Calls queued{call};
  for (const std::shared_ptr<Store>& store : call->stores) stores_.try_emplace(store.get(), store);
  admit();
  const auto shares_store = [&](const std::shared_ptr<Call>& earlier) {
    return std::ranges::count(earlier->stores, call->stores.front()) > 0;
  };
  const bool passes = call->maps && std::ranges::none_of(unlowered_, shares_store);
  unlowered_.splice(passes ? unlowered_.begin() : unlowered_.end(), queued);
  call->position_ = opened.begin();
  open_calls_.splice(open_calls_.end(), opened);
  for (const std::shared_ptr<Store>& store : call->stores) ++store->calls;
  rested_ = false;
}

void Flow::cancel(const Call* call) {
  // A map that failed would take sound elements with it.
  const auto is_meant = [&](const Call& one) { return call != nullptr ? &one == call : !one.maps; };
  const auto error = shared(cancelled());
  for (const std::shared_ptr<Call>& one : unlowered_) {
    if (is_meant(*one)) one->error = error;
  }
  for (Post& post : posts_) {
    for (Chains* chains : {&post.waiting, &post.open}) {
      for (Chain& chain : *chains) {
        if (is_meant(*chain.call) && !chain.repeats && chain.stage < chain.plan.stages)
          chain.error = error;
      }
    }
  }
}

bool Flow::advance(double time) {
  if (rested_ && std::ranges::all_of(posts_, [](const Post& post) {
        return (post.held.empty() && post.lent.empty()) ||
               (!post.station->lost && !post.station->contested);
      })) {
    return false;
  }
  time_ = time;
  rested_ = false;
  bool freed = false;
  for (bool moved = true; moved;) {
    moved = false;

    bool hungry = false;
    for (std::size_t device = 0; device < posts_.size(); ++device) {
      Post& post = posts_[device];
      if (post.station->device == nullptr) continue;
      const bool changed = post.station->lost ? wind_down(device) : serve(device);
      moved |= changed;
      freed |= changed && post.station->contested;
      const auto works = [&](Type type) { return worker_of(device, type) != nullptr; };
      hungry |= post.waiting.empty() && post.has_room_in_queue() && post.open.size() < most_open &&
                std::ranges::any_of(real_types, works);
    }
    if (hungry || chains_ == 0 || (!unlowered_.empty() && unlowered_.front()->maps))
      moved |= lower_next();
    const bool stalls = !moved && chains_ > 0 && std::ranges::all_of(posts_, &Post::idle);
    stalled_ = stalls && !stalled_;
    moved |= stalled_;
  }
  for (std::size_t device = 0; device < posts_.size(); ++device) dispatch(device);
  retired_.clear();
  retired_stores_.clear();
  if (open_calls_.empty() && chains_ == 0 && in_flight_ == 0) {
    rested_ = true;
    for (Post& post : posts_) {
      if (post.station->directory) post.station->directory->end_job(identity_);
    }
  }
  return freed;
}

// Lowers the next chain, with the rest of its group.
bool Flow::lower_next() {
  if (unlowered_.empty()) return false;
  const std::shared_ptr<Call> call = unlowered_.front();
  // A whole group may go to one device, so more devices need more chains.
  const std::size_t most_chains = chains_for_two_devices * std::max<std::size_t>(1, host_ / 2);
  if (chains_ >= most_chains / 3 && !(call->maps && chains_ < most_chains)) return false;
  if (call->on_start) std::exchange(call->on_start, nullptr)(*this);
  for (std::optional<Index> group; call->part_ < call->parts.size();) {
    const TileOperation& part = call->parts[call->part_];
    if (call->chain_ == part.chains) {
      ++call->part_;
      call->chain_ = 0;
      call->group_ = -1;
      if (group && call->part_ < call->parts.size()) return true;
      continue;
    }
    const TileChain plan = part.chain(call->chain_);
    const bool joins = plan.group < 0 ? group >= 0 : group == plan.group;
    if (group && plan.stages > 0 && (!joins || chains_ >= most_chains)) return true;
    if (plan.stages > 0) {
      lower(call, call->chain_, plan);
      group = group.value_or(plan.group);
    }
    ++call->chain_;
  }
  unlowered_.pop_front();
  end_if_done(*call);
  return true;
}

void Flow::lower(const std::shared_ptr<Call>& call, Index index, const TileChain& plan) {
  Chains made;
  Chain& chain = made.emplace_back(Chain{call, call->part_, index, plan, ++last_chain_});
  for_inputs(chain, [](Version* input) { ++input->readers; });
  if (plan.tile) {
    Store& store = call->store_of(*plan.tile);
    Tile& tile = store.tile_of(plan.tile->region);
    tile.versions.back().ended = chain.number;
    chain.output = &tile.versions.emplace_back(Version{.store = &store,
                                                       .tile = &tile,
                                                       .born = chain.number,
                                                       .maker = call->maps ? nullptr : call,
                                                       .part = chain.part,
                                                       .chain = index});
    sweep(tile);
  }
  if (call->error && call->error->fault() == Fault::cancelled) chain.error = call->error;
  const bool follows = plan.group >= 0 && plan.group == call->group_;
  chain.leader = follows ? call->group_leader_ : chain.number;
  ++call->open_chains_;
  ++chains_;
  enqueue(made, made.begin(), follows ? std::optional(call->group_device_) : std::nullopt);
  // A chain that is all on the host says nothing about where its group should be.
  if (plan.group >= 0 && !follows && !(plan.ends_on_host && plan.stages == 1)) {
    call->group_ = plan.group;
    call->group_leader_ = chain.number;
    call->group_device_ = chain.device;
  }
}

// Places a chain that is not open. `device` is a wish.
void Flow::enqueue(Chains& from, Chains::iterator chain, std::optional<std::size_t> device) {
  place(*chain, device);
  Chains& waiting = posts_[chain->device].waiting;
  auto position = waiting.end();
  while (position != waiting.begin() && std::prev(position)->number > chain->number) --position;
  waiting.splice(position, from, chain);
}

// Ends the open chains that are done or have failed, and hands on those that end on the host.
bool Flow::settle(std::size_t device) {
  Post& post = posts_[device];
  bool changed = false;
  for (auto position = post.open.begin(); position != post.open.end();) {
    const auto chain = position++;
    if (chain->commands > 0) continue;
    const bool leaves =
        device != host_ && chain->plan.ends_on_host && chain->stage + 1 == chain->plan.stages;
    if (chain->declined && !chain->error) {
      rewind(device, chain, host_);
      changed = true;
    } else if (chain->error || chain->stage == chain->plan.stages) {
      close(post.open, chain);
      changed = true;
    } else if (leaves && chain->sum == nullptr) {
      go_on_at_home(*chain);
      changed = true;
    } else if (leaves) {
      changed |= download(device, *chain->output, *chain->sum, &*chain);
    }
  }
  return changed;
}

void Flow::go_on_at_home(Chain& chain) {
  Post& post = posts_[chain.device];
  post.backlog -= std::exchange(chain.seconds, 0);
  chain.came_from = std::exchange(chain.device, host_);
  const auto is_it = [&](const Chain& other) { return &other == &chain; };
  posts_[host_].open.splice(posts_[host_].open.end(), post.open,
                            std::ranges::find_if(post.open, is_it));
}

bool Flow::serve(std::size_t device) {
  Post& post = posts_[device];
  const Station& station = *post.station;
  bool changed = settle(device);
  if (station.contested) changed |= make_room(device, 0);
  for (auto position = post.held.begin(); position != post.held.end();) {
    Version& version = **position++;
    if (version.store->is_borrowed()) changed |= write_back(version);
    if (!version.store->is_borrowed()) break;  // those of the caller come first
  }

  while (post.has_room_in_queue()) {
    post.open.sort([](const Chain& one, const Chain& other) {
      return std::tie(one.leader, one.stage, one.number) <
             std::tie(other.leader, other.stage, other.number);
    });
    // The rest of a group opens before any of it runs ahead.
    const bool completes_group = !post.waiting.empty() && !post.open.empty() &&
                                 post.waiting.front().leader <= post.open.front().leader;
    Outcome outcome = completes_group ? open_next(device) : Outcome::waits;
    if (outcome != Outcome::bound) outcome = Outcome::waits;
    for (auto chain = post.open.begin(); outcome == Outcome::waits && chain != post.open.end();
         ++chain) {
      outcome = bind(*chain);
      if (outcome == Outcome::lacks_memory || outcome == Outcome::too_large)
        return relieve(device, chain, outcome) || changed;
    }
    if (outcome == Outcome::waits && !station.lost) outcome = open_next(device);
    if (station.lost) return true;
    if (outcome == Outcome::lacks_memory) changed |= make_room(device, 0);
    if (outcome != Outcome::bound) break;
    changed = true;
    if (station.directory->is_full()) make_room(device, for_pins);
  }
  return changed;
}

Flow::Outcome Flow::open_next(std::size_t device) {
  Post& post = posts_[device];
  const Station& station = *post.station;
  for (auto chain = post.waiting.begin(); chain != post.waiting.end(); ++chain) {
    const auto younger = [&](const Chain& other) { return other.number > chain->number; };
    const auto in_group = [&](const Chain& other) { return other.leader == chain->leader; };
    if (device != host_ && !std::ranges::all_of(post.open, younger)) {
      const Index bytes = chain->plan.tile ? chain->plan.tile->bytes() : 0;
      if (post.crowded ||
          static_cast<double>(post.sum_bytes + bytes) >
              for_sums * static_cast<double>(station.directory->budget()) ||
          (post.open.size() >= most_open && std::ranges::none_of(post.open, in_group))) {
        return Outcome::waits;
      }
    }
    // Unless the chains that hold the memory are waiting for this one.
    if (station.contested && (post.open.empty() || !std::ranges::all_of(post.open, younger)))
      return Outcome::waits;

    const Outcome outcome = open(*chain);
    if (outcome == Outcome::bound) {
      post.open.splice(post.open.end(), post.waiting, chain);
    } else if (outcome == Outcome::too_large) {
      post.backlog -= chain->seconds;
      enqueue(post.waiting, chain, host_);
      return Outcome::bound;
    } else if (outcome == Outcome::lacks_memory && post.idle() && !make_room(device, 0) &&
               !post.open.empty() && std::ranges::all_of(post.open, younger)) {
      post.crowded = true;
      rewind(device, std::ranges::max_element(post.open, {}, &Chain::number));
      return Outcome::bound;
    }
    // The host takes no memory, so its chains need not open in order.
    if (device != host_ || outcome == Outcome::bound) return outcome;
  }
  return Outcome::waits;
}

// A step finds no room. Returns whether that has changed anything.
bool Flow::relieve(std::size_t device, Chains::iterator blocked, Outcome why) {
  Post& post = posts_[device];
  if (why == Outcome::too_large) {
    if (blocked->commands > 0) return false;
    rewind(device, blocked, host_);
    return true;
  }
  if (make_room(device, 0)) return true;
  if (!post.idle() || post.station->is_running()) return false;
  // Only open chains are left to hold memory, here or in the scheduler. The youngest starts again.
  const auto youngest = std::ranges::max_element(post.open, {}, &Chain::number);
  if (post.open.size() == 1 && !post.station->contested) return false;
  post.crowded = true;
  rewind(device, youngest);
  return true;
}

void Flow::close(Chains& from, Chains::iterator position) {
  Chains ended;
  ended.splice(ended.end(), from, position);
  Chain& chain = ended.front();
  Post& post = posts_[chain.device];
  post.backlog -= chain.seconds;
  post.crowded = false;
  if (chain.sum != nullptr) post.sum_bytes -= chain.sum->bytes;
  if (Version* output = chain.output) {
    output->error = chain.error;
    output->state = chain.error ? Version::State::failed : Version::State::ready;
    if (chain.error) {
      if (chain.sum != nullptr) post.station->directory->unpin(*chain.sum);
      forget_copies(*output);
    } else if (chain.sum != nullptr) {
      hold(*output, chain.device);
    } else {
      output->at_home = true;
    }
  }
  std::vector<Tile*> touched;
  for_inputs(chain, [&](Version* input) {
    if (--input->readers == 0 && input->ended != Version::never) touched.push_back(input->tile);
  });
  if (chain.output != nullptr) touched.push_back(chain.output->tile);
  for (Tile* tile : touched) sweep(*tile);

  --chains_;
  Call& call = *chain.call;
  if (chain.repeats) {
    for (const std::shared_ptr<Store>& store : call.stores) {
      --store->calls;
      retire_if_unused(*store);
    }
    return;
  }
  if (!call.error) call.error = chain.error;
  --call.open_chains_;
  end_if_done(call);
}

void Flow::end_if_done(Call& call) {
  if (call.open_chains_ > 0 || call.part_ < call.parts.size()) return;
  if (call.maps && !call.error) confirm_map(call);
  call.done = true;
  open_calls_.erase(call.position_);
  if (call.on_end) std::exchange(call.on_end, nullptr)(call);
  for (const std::shared_ptr<Store>& store : call.stores) {
    --store->calls;
    retire_if_unused(*store);
  }
}

}  // namespace tessera
