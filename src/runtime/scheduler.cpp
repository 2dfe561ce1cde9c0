#include "runtime/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "plan/stealing.hpp"

namespace tessera {
namespace {

// Kernels queued on one device: enough that the next is uploaded while this one runs, and few
// enough that bookkeeping stays small with the tiniest tiles.
constexpr std::size_t least_window = 2;
constexpr std::size_t most_window = 512;
constexpr double long_kernel = 0.002;

Touch touch_buffer(const Directory::Entry& entry, bool writes) {
  return {{entry.identity, {0, 1}, {0, 1}}, writes};
}

const Matrix& operand(const Task& task, Role role) {
  return role == role_a ? task.product.a : role == role_b ? task.product.b : task.product.c;
}

// Whether no other task needs the tile of A, and that of B. Keeping those would only fill the
// budget, in a thin product with many times the operands' size, since panels are padded.
std::array<bool, 2> used_once(const Product& tile, const Box& share, const Product& whole) {
  if (whole.is_batch()) return {whole.a.items.count > 1, whole.b.items.count > 1};
  // A device may have several shares along one side, but a short side is not cut that finely.
  constexpr Index short_side = 48;
  const auto spans = [](Index own, Range of_share, Index all) {
    return own == all || (all < short_side && own == of_share.count);
  };
  return {spans(tile.c.columns(), share.columns, whole.c.columns()),
          spans(tile.c.rows(), share.rows, whole.c.rows())};
}

}  // namespace

bool Scheduler::Slot::hungry() const {
  const LaneState& kernels = lanes[lane_compute];
  // On the host's cores an early upload only takes turns with the kernel, so there the next task is
  // bound ahead just to hide the hand-over between threads, which a long kernel can afford.
  if (device->info().runs_on_host_cores() && kernels.queued_seconds > long_kernel) return false;
  return kernels.queued < least_window;
}

bool Scheduler::Slot::drained() const {
  return std::ranges::all_of(lanes, [](const LaneState& lane) { return lane.queued == 0; });
}

double Scheduler::Slot::backlog(Lane lane, double time) const {
  const LaneState& state = lanes[lane];
  const double elapsed =
      state.running ? std::min(time - state.running_since, state.running_seconds) : 0;
  return state.queued == 0 ? 0 : state.queued_seconds - elapsed;
}

Scheduler::Scheduler(std::size_t devices, CompletionSink& sink, Observer observer)
    : sink_(sink),
      observer_(std::move(observer)),
      slots_(devices),
      flow_(stations(), sink, observer_) {}

std::vector<Station*> Scheduler::stations() {
  std::vector<Station*> result;
  result.reserve(slots_.size());
  for (Slot& slot : slots_) result.push_back(&slot);
  return result;
}

Load Scheduler::load() const {
  Load load{jobs_.size() + flow_.calls(), {}};
  for (const Slot& slot : slots_) {
    Load::OfDevice device{flow_.commands(load.devices.size())};
    for (const LaneState& lane : slot.lanes) device.commands += lane.queued;
    if (slot.directory) {
      device.bytes = slot.directory->allocated_bytes();
      device.budget = slot.directory->budget();
    }
    load.devices.push_back(device);
  }
  load.devices.push_back({flow_.commands(slots_.size())});
  return load;
}

void Scheduler::attach(Device& device, Type type, Worker worker) {
  Slot& slot = slots_[worker.index];
  if (slot.device == nullptr) {
    slot.directory = std::make_unique<Directory>(device, worker.budget);
    slot.device = &device;
  }
  worker.budget = slot.directory->budget();
  slot.workers.set(type, std::move(worker));
}

std::vector<Worker> Scheduler::workers(Type type) const {
  std::vector<Worker> result;
  for (const Slot& slot : slots_) {
    if (!slot.lost && slot.workers[type].device != nullptr) result.push_back(slot.workers[type]);
  }
  return result;
}

void Scheduler::start(Job& job, double time) {
  job.abandoned = job.done = true;  // unless it gets in
  jobs_.push_back(&job);
  job.abandoned = job.done = false;
  advance(time);
}

void Scheduler::note(const Completion& completion) noexcept {
  if ((completion.ticket & Flow::ticket_mark) != 0) return flow_.note(completion);
  --in_flight_;
  const Node& node = nodes_.find(completion.ticket)->second;
  node.job->specials |= completion.specials;
  if (completion.declined) return;
  if (!node.writes || node.job->written == nullptr) return;
  Box box = *node.writes;
  if (completion.failed) box.columns.count = completion.columns_committed;
  node.job->written->add(box);
}

void Scheduler::abandon(const std::exception_ptr& cause) noexcept {
  for (Job* job : jobs_) job->abandoned = job->done = true;
  jobs_.clear();
  nodes_.clear();
  graph_ = {};
  for (Slot& slot : slots_) {
    slot.lanes = {};
    slot.chains.clear();
    slot.holder = nullptr;
    slot.open_chains = 0;
    slot.contested = false;
    slot.forget_commands();
    if (slot.directory) slot.directory->unpin_all();
  }
  flow_.abandon(cause);
  for (std::size_t device = 0; device < slots_.size(); ++device) {
    Slot& slot = slots_[device];
    if (slot.directory) slot.directory->release_idle();
    if (slot.smaller_budget > 0 && !flow_.occupies(device)) slot.come_back();
    slot.shortages = 0;
  }
}

void Scheduler::complete(const Completion& completion, double time) {
  note(completion);
  if ((completion.ticket & Flow::ticket_mark) != 0) {
    flow_.complete(completion, time);
    return advance(time);
  }
  const Node& node = nodes_.at(completion.ticket);
  const Task& task = node.command.task;
  const Lane lane = node.command.lane;
  Slot& slot = slots_[node.device];
  slot.lanes[lane].running = false;

  const bool computed = lane == lane_compute && !completion.failed;
  const double flops = computed ? task.product.work().flops() : 0;
  if (computed) {
    // Of a tile on the diagonal of a triangle, the kernel does only a part.
    if (task.family != Family::triangular && !task.product.is_batch() &&
        task.product.c.stored_part() == Overlap::all) {
      slot.workers[task.product.type()].model.observe(task.family, task.product.work(),
                                                      completion.seconds);
    }
    node.job->flops_done += flops;
    node.job->offloaded |= !slot.device->info().is_host();
  }
  if (completion.declined) {
    node.job->declined = true;
    slot.give_work_back();
  } else if (node.commits) {
    // A download that fails halfway has written some columns, which must not be done again.
    Range& columns = slot.chains.at(task.chain).box.columns;
    const Index written = completion.failed ? completion.columns_committed : columns.count;
    columns = {columns.first + written, columns.count - written};
    if (columns.count == 0) slot.chains.erase(task.chain);
  }
  observer_({.device = node.device,
             .lane = lane,
             .family = task.family,
             .seconds = completion.seconds,
             .map_seconds = completion.map_seconds,
             .busy_seconds = slot.end_command(time),
             .flops = flops,
             .bytes = completion.bytes,
             .peak_bytes = slot.directory->peak_bytes(),
             .failed = completion.failed,
             .error = completion.error,
             .state = completion.failed ? slot.fail(completion.fault) : slot.state});
  retire(completion.ticket);
  advance(time);
}

void Scheduler::cancel(Job& job) {
  if (job.done) return;
  for (std::size_t device = 0; device < slots_.size(); ++device) {
    Slot& slot = slots_[device];
    job.cancelled |= job.operation.peek(device) != nullptr;
    job.operation.abandon(device);
    if (slot.holder != &job) continue;
    std::erase_if(slot.chains, [&](const auto& entry) {
      const Chain& chain = entry.second;
      if (chain.open && chain.sum != nullptr) slot.directory->unpin(*chain.sum);
      return chain.open;
    });
    slot.holder = nullptr;
    slot.open_chains = 0;
  }
}

void Scheduler::cancel_all() {
  for (Job* job : jobs_) cancel(*job);
  flow_.cancel(nullptr);
}

void Scheduler::remove(std::size_t device) {
  Slot& slot = slots_[device];
  slot.lost = true;
  slot.smaller_budget = 0;
  slot.state = std::max(slot.state, DeviceState::removed);
}

bool Scheduler::has_left(std::size_t device) const {
  const Slot& slot = slots_[device];
  return !slot.lost || (slot.drained() && flow_.has_left(device));
}

void Scheduler::restore(std::size_t device) {
  slots_[device].lost = false;
  slots_[device].state = DeviceState::working;
}

void Scheduler::advance(double time) {
  time_ = time;
  for (bool changed = true; changed;) {
    for (std::size_t device = 0; device < slots_.size(); ++device) {
      if (slots_[device].device != nullptr && !slots_[device].lost) fill(device);
    }
    changed = flow_.advance(time);
    // Dropping one device's commands can make another's ready, lost or not.
    for (std::size_t device = 0; device < slots_.size(); ++device) {
      if (slots_[device].lost) changed |= wind_down(device);
    }
  }
  for (std::size_t device = 0; device < slots_.size(); ++device) dispatch(device);
  end_finished_jobs();
  if (in_flight() > 0) return;
  if (!jobs_.empty() || flow_.calls() > 0)
    throw Failure(Fault::internal, "the scheduler has work left that it cannot start");
  for (Slot& slot : slots_) slot.shortages = 0;
}

// Binds tasks to the device only as far as it takes to cover its uploads.
void Scheduler::fill(std::size_t device) {
  Slot& slot = slots_[device];
  const LaneState& kernels = slot.lanes[lane_compute];
  slot.contested = false;
  while (kernels.queued < most_window && slot.lanes[lane_download].queued < most_window) {
    Job* job = next_job(device);
    if (job == nullptr) return;
    const double waiting = kernels.queued_seconds - (kernels.running ? kernels.running_seconds : 0);
    if (!slot.hungry() && waiting >= job->operation.current_share(device).lookahead) return;

    const Task task = *job->operation.peek(device);
    const std::optional<Directory::Reservation> reservation = reserve(device, task, *job);
    if (!reservation) {
      slot.contested = true;
      // A plan made before the budget shrank may not fit it. The job is given back, to be planned
      // again.
      if (slot.drained() && !flow_.occupies(device)) slot.give_work_back();
      return;
    }
    job->operation.pop(device);
    admit(device, *job, task, *reservation);
  }
}

std::optional<Directory::Reservation> Scheduler::reserve(std::size_t device, const Task& task,
                                                         const Job& job) {
  Slot& slot = slots_[device];
  try {
    return slot.directory->reserve(
        task, job.identity_,
        used_once(task.product, job.operation.current_share(device).box, job.product));
  } catch (const Failure& failure) {
    observer_({.device = device,
               .failed = true,
               .error = failure.what(),
               .state = slot.fail(failure.fault())});
    return std::nullopt;
  }
}

Job* Scheduler::next_job(std::size_t device) {
  const Slot& slot = slots_[device];
  if (slot.holder != nullptr) return slot.holder;
  for (Job* job : jobs_) {
    if (job->operation.peek(device) != nullptr) return job;
  }
  if (!slot.hungry()) return nullptr;
  for (Job* job : jobs_) {
    if (std::ranges::count(job->takers, device) > 0 && take_chain(device, *job)) return job;
  }
  return nullptr;
}

// Offers the device the last chain of whichever other one would end last.
bool Scheduler::take_chain(std::size_t device, Job& job) {
  const Type type = job.product.type();
  std::optional<Share> chain;
  double latest = 0;
  for (const std::size_t owner : job.takers) {
    const std::optional<Share> last = job.operation.last_chain(owner);
    if (!last) continue;
    const CostModel& model = slots_[owner].workers[type].model;
    const Box tile = last->first_tile();
    const double seconds =
        slots_[owner].backlog(lane_compute, time_) +
        job.operation.flops_left(owner) / tile.flops() *
            model.kernel_seconds(model.profile(last->family), job.product.work(tile));
    if (seconds > latest) {
      latest = seconds;
      chain = last;
    }
  }
  if (!chain) return false;

  const Slot& slot = slots_[device];
  const double busy =
      slot.backlog(lane_compute, time_) +
      std::max(slot.backlog(lane_upload, time_), slot.backlog(lane_download, time_));
  const std::optional<Share> taken =
      place_chain(job.product, *chain, latest, slot.workers[type], *slot.directory, busy);
  if (!taken) return false;
  job.operation.drop_last_chain(chain->device);
  job.operation.add(*taken);
  return true;
}

// Turns a task into the uploads that it lacks, its kernel, and the download that ends its chain.
void Scheduler::admit(std::size_t device, Job& job, const Task& task,
                      const Directory::Reservation& reservation) {
  Slot& slot = slots_[device];
  const CostModel& model = slot.workers[task.product.type()].model;
  const Profile& profile = model.profile(task.family);
  const auto& entries = reservation.entries;
  Node node{.command = {.task = task}, .device = device, .job = &job};
  node.command.blas = job.blas;
  node.command.all_or_nothing = job.commits_whole_tiles || job.verifies;
  node.command.mode = job.mode;
  node.command.below_unknowns = job.below_unknowns;
  if (job.verifies)
    node.command.checked = std::make_shared<Product>(job.product.part(task.chain_box));
  for (std::size_t role = 0; role < role_count; ++role) {
    if (entries[role] != nullptr) node.command.buffers[role] = entries[role]->buffer.get();
  }
  const auto add_transfer = [&](Lane lane, Role role, double seconds) {
    Node transfer = node;
    transfer.command.lane = lane;
    transfer.command.role = role;
    transfer.seconds = seconds;
    transfer.pins[role] = entries[role];
    transfer.commits = lane == lane_download;
    if (transfer.commits) transfer.writes = task.chain_box;
    Directory::pin(*entries[role]);
    const std::array touches{touch_buffer(*entries[role], lane == lane_upload),
                             Touch{operand(task, role).region, transfer.commits},
                             Touch{{task.sequence, {0, 1}, {0, 1}}, true}};
    add_node(transfer, std::span(touches).first(transfer.commits && task.sequence != 0 ? 3 : 2));
  };

  std::array<Touch, 3> touches;
  for (const Role role : {role_a, role_b, role_c}) {
    const bool writes = role == role_c;
    touches[role] = entries[role] != nullptr ? touch_buffer(*entries[role], writes)
                                             : Touch{operand(task, role).region, writes};
    if (reservation.fresh[role] && !writes) {
      add_transfer(lane_upload, role, profile.upload_seconds(entries[role]->bytes));
    }
  }
  Directory::Entry* sum = entries[role_c];
  if (task.opens) {
    slot.chains[task.chain] = {&job, task.chain_box, sum, true, sum == nullptr};
    if (sum != nullptr) Directory::pin(*sum);
    ++slot.open_chains;
  }
  Chain& chain = slot.chains.at(task.chain);
  Node kernel = node;
  if (chain.in_place) {
    const Range depth{task.chain_box.depth.first + chain.depth_admitted, task.product.a.columns()};
    kernel.writes = Box{task.chain_box.rows, task.chain_box.columns, depth};
    chain.depth_admitted += depth.count;
  }
  kernel.seconds = model.kernel_seconds(profile, task.product.work());
  kernel.pins = entries;
  kernel.commits = task.closes && sum == nullptr;
  add_node(kernel, touches);

  if (task.closes) {
    if (sum != nullptr) {
      add_transfer(lane_download, role_c, profile.download_seconds(sum->bytes));
      slot.directory->unpin(*std::exchange(chain.sum, nullptr));
    }
    chain.open = false;
    --slot.open_chains;
  }
  slot.holder = slot.open_chains > 0 ? &job : nullptr;
}

void Scheduler::add_node(Node node, std::span<const Touch> touches) {
  if (node.writes && node.job->written != nullptr) node.job->written->expect();
  const Ticket ticket = node.command.ticket = ++last_ticket_;
  node.command.expected_seconds = node.seconds;
  LaneState& lane = slots_[node.device].lanes[node.command.lane];
  ++lane.queued;
  lane.queued_seconds += node.seconds;
  ++node.job->commands_;
  nodes_.emplace(ticket, node);
  if (graph_.add(ticket, touches)) lane.ready.push(ticket);
}

void Scheduler::dispatch(std::size_t device) {
  Slot& slot = slots_[device];
  for (LaneState& lane : slot.lanes) {
    if (lane.running || lane.ready.empty()) continue;
    const Node& node = nodes_.at(lane.ready.top());
    slot.device->submit(node.command, sink_);
    ++in_flight_;
    lane.ready.pop();
    slot.begin_command(time_);
    lane.running = true;
    lane.running_since = time_;
    lane.running_seconds = node.seconds;
  }
}

void Scheduler::retire(Ticket ticket) {
  const auto removed = nodes_.extract(ticket);
  const Node& node = removed.mapped();
  Slot& slot = slots_[node.device];
  LaneState& lane = slot.lanes[node.command.lane];
  lane.queued_seconds = --lane.queued == 0 ? 0 : lane.queued_seconds - node.seconds;
  --node.job->commands_;
  for (Directory::Entry* entry : node.pins) {
    if (entry != nullptr) slot.directory->unpin(*entry);
  }
  for (const Ticket ready : graph_.finish(ticket)) {
    const Node& follower = nodes_.at(ready);
    slots_[follower.device].lanes[follower.command.lane].ready.push(ready);
  }
}

// Drops what a lost device has not started, and once it is quiet gives back the chains that it has
// not committed. Returns whether that gives the others something to do.
bool Scheduler::wind_down(std::size_t device) {
  Slot& slot = slots_[device];
  slot.contested = false;
  for (Job* job : jobs_) {
    const std::vector<Box> boxes = job->operation.abandon(device);
    job->undone.insert(job->undone.end(), boxes.begin(), boxes.end());
  }
  bool dropped = false;
  for (LaneState& lane : slot.lanes) {
    for (; !lane.ready.empty(); dropped = true) {
      const Ticket ticket = lane.ready.top();
      lane.ready.pop();
      retire(ticket);
    }
  }
  if (!slot.drained()) return dropped;
  for (const auto& [identity, chain] : slot.chains) {
    chain.job->undone.push_back(chain.box);
    chain.job->abandoned |= chain.in_place;
    if (chain.sum != nullptr) slot.directory->unpin(*chain.sum);
  }
  slot.chains.clear();
  slot.holder = nullptr;
  slot.open_chains = 0;
  if (slot.directory) slot.directory->release_idle();
  if (slot.smaller_budget > 0 && !flow_.occupies(device)) {
    slot.come_back();
    return true;
  }
  return dropped;
}

void Scheduler::end_finished_jobs() {
  std::erase_if(jobs_, [&](Job* job) {
    if (job->commands_ > 0) return false;
    for (std::size_t device = 0; device < slots_.size(); ++device) {
      const auto own = [&](const auto& chain) { return chain.second.job == job; };
      if (job->operation.peek(device) != nullptr ||
          std::ranges::any_of(slots_[device].chains, own)) {
        return false;
      }
    }
    for (Slot& slot : slots_) {
      if (slot.directory) slot.directory->end_job(job->identity_);
    }
    job->done = true;
    return true;
  });
}

}  // namespace tessera
