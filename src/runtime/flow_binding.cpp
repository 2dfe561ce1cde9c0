// Gives a step its memory, and queues the copies and the kernel that it comes down to.
#include <algorithm>

#include "runtime/flow.hpp"

namespace tessera {
namespace {

// Where a view lies in a buffer that holds a rectangle around it, as that is stored.
Place within(const Directory::Entry& entry, const Region& rectangle, const Matrix& view) {
  const Index height = rectangle.rows.count;
  return {entry.buffer.get(),
          view.region.rows.first - rectangle.rows.first +
              (view.region.columns.first - rectangle.columns.first) * height,
          height};
}

BoundStep copy_of(const Matrix& view, Place from, Place to, Family family = Family::elementwise,
                  Role role = role_c) {
  return {Step::of(Kernel::copy, view, {view}), family, role, {from}, to};
}

// A complex A doubles in its form, and halves are widened.
bool is_mostly_padding(Index form_bytes, const Matrix& view) {
  return form_bytes >
         2 * parts_of(view.type) * view.rows() * view.columns() * size_of(sum_of(view.type));
}

// Generously, since it only sets a deadline.
double expected_seconds(const Station& station, const Step& step) {
  constexpr double unknown = 20;
  constexpr double slow_rate = 1e7;  // elements a second
  const Worker& worker = station.workers[step.arithmetic()];
  if (step.kernel == Kernel::custom || worker.device == nullptr) return unknown;
  if (step.kernel == Kernel::multiply || step.kernel == Kernel::substitute)
    return worker.model.kernel_seconds(worker.model.fastest(), step.as_product().work());
  return std::max(step.flops(), static_cast<double>(step.output.rows() * step.output.columns())) /
         slow_rate;
}

}  // namespace

// First it collects what a step needs, and then takes all of that or nothing.
class Flow::Binding {
 public:
  Binding(Flow& flow, Chain& chain)
      : flow_(flow),
        chain_(chain),
        station_(*flow.posts_[chain.device].station),
        on_host_(chain.device == flow.host_) {}

  // Where one input comes from, as places in `needs_`.
  struct Source {
    Matrix view;  // with its address at home
    Version* version = nullptr;
    std::optional<std::size_t> stored = std::nullopt;  // a buffer that has it as it is stored
    std::optional<std::size_t> formed = std::nullopt;
    bool uploads_form = false;
  };

  // False if it has to wait, or has failed the chain.
  bool await(Version& version) {
    if (version.state == Version::State::failed) chain_.error = version.error;
    if (version.state != Version::State::ready) return false;
    if (version.holder && *version.holder != chain_.device) flow_.write_back(version);
    return version.at_home || version.holder == chain_.device;
  }

  [[nodiscard]] bool sees(const Store& store) const {
    return on_host_ || (store.home.shared && store.home.device == chain_.device);
  }
  void use_home(Store& store, bool by_kernel) {
    homes_.emplace_back(&store, by_kernel && !on_host_);
  }

  std::size_t need(const Directory::Key& key, Index bytes, Version* version = nullptr,
                   std::uint64_t job = 0) {
    const bool placed =
        version != nullptr && version->store->placement != Placement::automatic &&
        version->store->owner_of(version->tile->region).value_or(chain_.device) == chain_.device;
    needs_.push_back({key, bytes, job, placed});
    versions_.push_back(version);
    return needs_.size() - 1;
  }

  Source plan_input(const Matrix& view, Index form_bytes, Family family, Role role) {
    Store& store = chain_.call->store_of(view);
    Source source{store.at_home(view)};
    const bool own = chain_.owns(view);
    // The form of a thin tile is mostly padding, and is better made again than kept.
    const bool transient = own || (!store.is_borrowed() && is_mostly_padding(form_bytes, view));
    if (form_bytes > 0 && transient)
      source.formed = need({{fresh_identity(), {}, {}}, role_c}, form_bytes);
    if (own) return source;
    Version& version = *(source.version = chain_.version_of(view));
    const Directory& directory = *station_.directory;
    const Region part{version.identity, view.region.rows, view.region.columns};
    if (form_bytes > 0 && !transient) {
      const Directory::Key key{part, role, family, view.transposed, view.conjugated};
      source.formed = need(key, form_bytes, &version);
      if (directory.holds(key)) return source;
    }
    if (directory.holds(version.key())) {
      source.stored = need(version.key(), store.stored(version.tile->region).bytes(), &version);
    } else if (sees(store)) {
      use_home(store, true);
    } else if (!store.is_borrowed()) {
      // The whole tile, as it is stored, so that it crosses the link once whatever it is used for.
      source.stored = need(version.key(), store.stored(version.tile->region).bytes(), &version);
      use_home(store, false);
    } else {
      source.uploads_form = form_bytes > 0;
      if (form_bytes == 0) source.stored = need({part}, view.bytes(), &version);
      use_home(store, false);
    }
    return source;
  }

  Outcome reserve() {
    Index total = chain_.sum != nullptr ? chain_.sum->bytes : 0;
    for (const Directory::Need& need : needs_) {
      if (size_class(need.bytes) > station_.device->info().max_allocation_bytes)
        return Outcome::too_large;
      total += size_class(need.bytes);
    }
    if (total > station_.directory->budget()) return Outcome::too_large;
    if (!station_.directory->has_room_for(needs_)) return Outcome::lacks_memory;
    if (!flow_.claim(homes_)) return Outcome::waits;
    try {
      grants_ = station_.directory->reserve(needs_).value();
    } catch (const Failure& failure) {
      flow_.observer_({.device = chain_.device,
                       .failed = true,
                       .error = failure.what(),
                       .state = station_.fail(failure.fault())});
      return Outcome::waits;
    }
    for (std::size_t index = 0; index < needs_.size(); ++index) {
      Version* version = versions_[index];
      if (version == nullptr) continue;
      const std::pair copy{chain_.device, needs_[index].key};
      if (std::ranges::count(version->copies, copy) == 0) version->copies.push_back(copy);
      std::list<Version*>& held = flow_.posts_[chain_.device].held;
      if (version->holder && !version->store->is_borrowed())
        held.splice(held.end(), held, version->held_position);
    }
    return Outcome::bound;
  }

  [[nodiscard]] Directory::Entry& entry(std::size_t need) const { return *grants_[need].entry; }

  // Queues what makes the input, and returns where the kernel finds it.
  Place provide(const Source& source, Family family, Role role) {
    Place place;
    if (source.stored) {
      Directory::Entry& stored = entry(*source.stored);
      const Region& rectangle = stored.key.region;
      if (grants_[*source.stored].fresh)
        upload(copy_of(source.version->store->stored(rectangle), {}, {}), stored);
      place = within(stored, rectangle, source.view);
    } else if (source.version == nullptr) {
      place = own(source.view);
    }
    if (!source.formed) return place;
    Directory::Entry& formed = entry(*source.formed);
    const Place to{formed.buffer.get(), 0, 0, true};
    if (grants_[*source.formed].fresh) {
      const BoundStep copy = copy_of(source.view, place, to, family, role);
      source.uploads_form ? upload(copy, formed) : compute(copy);
    }
    return to;
  }

  [[nodiscard]] Place own(const Matrix& view) const {
    return chain_.sum != nullptr ? within(*chain_.sum, chain_.plan.tile->region, view) : Place{};
  }

  void upload(BoundStep copy, Directory::Entry& to) {
    copy.output.buffer = to.buffer.get();
    to.filled_by = flow_.queue(chain_.device, lane_upload, copy, order({&to}, false));
  }

  // It holds all of the step's memory, and waits for all of the uploads so far.
  void compute(const BoundStep& step) {
    std::vector<Directory::Entry*> entries;
    entries.reserve(grants_.size() + 1);
    for (const Directory::Grant& grant : grants_) entries.push_back(grant.entry);
    if (chain_.sum != nullptr) entries.push_back(chain_.sum);
    Order made = order(entries, true);
    if (on_host_) {
      made.mark = mark_of(chain_.call, chain_.part, chain_.index);
      made.reaches = {chain_.stage, chain_.next + 1};
    }
    for (const Directory::Entry* entry : entries)
      made.after = std::max(made.after, entry->filled_by);
    flow_.queue(chain_.device, lane_compute, step, std::move(made));
  }

  void end() {
    for (const Directory::Grant& grant : grants_) station_.directory->unpin(*grant.entry);
  }

 private:
  Order order(std::vector<Directory::Entry*> pins, bool is_kernel) {
    Order made;
    made.chain = &chain_;
    made.pins = std::move(pins);
    for (const auto& [store, for_device] : homes_) {
      if (on_host_ || for_device == is_kernel) made.homes.push_back(store);
    }
    return made;
  }

  Flow& flow_;
  Chain& chain_;
  Station& station_;
  bool on_host_;
  std::vector<Directory::Need> needs_;
  std::vector<Version*> versions_;
  std::vector<Directory::Grant> grants_;
  std::vector<Claim> homes_;
};

// Gives the chain the memory in which it works: its home where that is safe, else a buffer.
Flow::Outcome Flow::open(Chain& chain) {
  if (chain.output == nullptr) return Outcome::bound;
  Version& output = *chain.output;
  Version* old = chain.old();
  if (!may_replace(output, old)) return Outcome::waits;
  Binding binding(*this, chain);
  if (chain.error || (old != nullptr && !binding.await(*old)))
    return chain.error ? Outcome::bound : Outcome::waits;
  Store& store = *output.store;
  // The old elements are what a failed chain starts from again, so a device does not overwrite
  // them.
  if (chain.device == host_ || (old == nullptr && binding.sees(store))) {
    // The old version is given up only once the home is sure to be within reach.
    if (!claim(std::array{Claim{&store, chain.device != host_}})) return Outcome::waits;
    take_home(output);
    // A map changes nothing, so its version is there even if the call is abandoned.
    output.at_home = chain.call->maps && old != nullptr;
    return Outcome::bound;
  }

  Post& post = posts_[chain.device];
  const Matrix tile = store.stored(output.tile->region);
  const std::size_t sum = binding.need(output.key(), tile.bytes(), &output);
  std::optional<std::size_t> copy;
  if (old != nullptr && post.station->directory->holds(old->key())) {
    copy = binding.need(old->key(), tile.bytes(), old);
  } else if (old != nullptr) {
    binding.use_home(store, binding.sees(store));
  }
  const Outcome outcome = binding.reserve();
  if (outcome != Outcome::bound) return outcome;
  chain.sum = &binding.entry(sum);
  Directory::pin(*chain.sum);
  post.sum_bytes += chain.sum->bytes;
  if (copy || (old != nullptr && binding.sees(store))) {
    const Place from = copy ? within(binding.entry(*copy), tile.region, tile) : Place{};
    binding.compute(copy_of(tile, from, binding.own(tile)));
  } else if (old != nullptr) {
    binding.upload(copy_of(tile, {}, {}), *chain.sum);
  }
  binding.end();
  return outcome;
}

Flow::Outcome Flow::bind(Chain& chain) {
  const bool on_host = chain.device == host_;
  const Index stages = chain.plan.stages - (chain.plan.ends_on_host && !on_host ? 1 : 0);
  Post& post = posts_[chain.device];
  if (chain.error || chain.declined || chain.stage >= stages || post.station->lost)
    return Outcome::waits;
  if (chain.steps.empty()) chain.steps = chain.steps_of(chain.stage);
  const Step& step = chain.steps[chain.next];

  Binding binding(*this, chain);
  bool ready = true;
  for (const Matrix& view : step.inputs()) {
    if (!chain.owns(view)) ready &= binding.await(*chain.version_of(view));
  }
  if (!ready) return chain.error ? Outcome::bound : Outcome::waits;

  BoundStep bound{step, family_of(chain.device, step)};
  const Footprint bytes = step.kernel == Kernel::multiply
                              ? post.station->device->forms(step.as_product(), bound.family)
                              : Footprint{};
  const auto role_of = [](std::size_t input) { return input == 0 ? role_a : role_b; };
  std::vector<Binding::Source> sources;
  for (std::size_t input = 0; input < step.input_count; ++input) {
    const Role role = role_of(input);
    sources.push_back(binding.plan_input(step.operands[input], bytes[role], bound.family, role));
  }
  for (std::size_t index = 0; step.kernel == Kernel::check && index < 2; ++index) {
    Store& store = chain.call->store_of(step.operands[index]);
    bound.step.operands[index] = store.at_home(step.operands[index]);
    binding.use_home(store, true);
  }
  const bool writes = chain.owns(step.output);
  if (writes && chain.sum == nullptr) binding.use_home(*chain.output->store, true);
  // Kernels run one at a time on a device, so all share their scratch.
  std::optional<std::size_t> scratch;
  if (const Index size = bytes[role_scratch]; size > 0)
    scratch = binding.need({{identity_, {0, size_class(size)}, {}}, role_scratch}, size, nullptr,
                           identity_);
  const Outcome outcome = binding.reserve();
  if (outcome != Outcome::bound) return outcome;

  for (std::size_t input = 0; input < step.input_count; ++input) {
    bound.step.operands[input] = sources[input].view;
    bound.inputs[input] = binding.provide(sources[input], bound.family, role_of(input));
  }
  if (writes) {
    bound.step.output = chain.output->store->at_home(step.output);
    bound.output = binding.own(step.output);
  }
  if (scratch) bound.scratch = binding.entry(*scratch).buffer.get();
  if (step.kernel != Kernel::none) binding.compute(bound);
  binding.end();

  if (++chain.next == chain.steps.size()) {
    const double seconds = chain.seconds / static_cast<double>(chain.plan.stages - chain.stage++);
    chain.seconds -= seconds;
    post.backlog -= seconds;
    chain.steps.clear();
    chain.next = 0;
  }
  return outcome;
}

std::uint64_t Flow::queue(std::size_t device, Lane lane, const BoundStep& step, Order order) {
  order.command.ticket = ++last_ticket_;
  order.command.lane = lane;
  if (order.chain != nullptr) order.command.blas = order.chain->call->blas;
  order.command.step = std::make_shared<const BoundStep>(step);
  if (device != host_)
    order.command.expected_seconds = expected_seconds(*posts_[device].station, step.step);
  if (order.chain != nullptr) {
    ++order.chain->commands;
    order.command.mode = order.chain->call->mode;
  }
  for (Directory::Entry* entry : order.pins) Directory::pin(*entry);
  for (Store* store : order.homes) {
    ++store->commands;
    store->unused_turn = false;
  }
  posts_[device].lanes[lane].push_back(std::move(order));
  return last_ticket_;
}

Family Flow::family_of(std::size_t device, const Step& step) const {
  if (step.kernel == Kernel::substitute) return Family::triangular;
  if (step.kernel == Kernel::cholesky || step.kernel == Kernel::lu) return Family::panel;
  if (step.kernel != Kernel::multiply) return Family::elementwise;
  return device == host_
             ? Family::blas
             : posts_[device].station->workers[step.arithmetic()].model.fastest().family;
}

}  // namespace tessera
