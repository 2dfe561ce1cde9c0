// Runs calls on matrices whose tiles stay on the devices.
//
// Calls are lowered into chains only as devices run out of work. A chain sees the versions that
// the chains before it make, is placed on one device, and opens once nothing else needs its tile's
// older versions. Each device opens its chains in their order, so the oldest can always go on. A
// step is bound to memory and queued as soon as its inputs exist.
//
// Like the scheduler, whose stations it shares, it has no thread, lock or clock.
#pragma once

#include <deque>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "core/event.hpp"
#include "runtime/station.hpp"
#include "runtime/store.hpp"

namespace tessera {

class Flow;

struct Call {
  // A place among the steps of a chain.
  struct Mark {
    static constexpr Index refused = -1;  // its factorisation has met a pivot that it cannot use
    Index stage = 0;
    std::size_t step = 0;
  };

  std::vector<TileOperation> parts;
  std::vector<std::shared_ptr<Store>> stores;  // all that the parts name
  std::shared_ptr<LapackInfo> info = std::make_shared<LapackInfo>(0);
  std::shared_ptr<const CustomCall> custom;
  HostBlas blas;
  FloatMode mode;
  // It maps its store: it may pass calls that it does not depend on, and cannot be repeated.
  bool maps = false;
  // Under the runtime's lock: once the calls before it have been placed, and once it has ended.
  std::function<void(Flow&)> on_start;
  std::function<void(const Call&)> on_end;

  std::uint64_t number = 0;  // its submitter's
  bool done = false;
  bool offloaded = false;
  bool declined = false;  // some of it went to the host for the sake of its mode or its numbers
  double flops_done = 0;
  std::shared_ptr<const Failure> error;  // the first
  bool abandoned = false;                // the error is that of the runtime itself
  // After `keep_marks`, for each chain of each part: the first step whose effect is not at home.
  // The host can take an abandoned call on borrowed stores up from there.
  std::vector<std::vector<Mark>> marks;

  static Call mapping(std::shared_ptr<Store> store) {
    Call call;
    call.stores = {std::move(store)};
    call.maps = true;
    return call;
  }
  [[nodiscard]] Store& store_of(const Matrix& view) const;
  void keep_marks();

 private:
  friend class Flow;
  std::list<std::shared_ptr<Call>>::iterator position_;  // among the open ones
  std::size_t part_ = 0;                                 // what is to be lowered next
  Index chain_ = 0;
  Index open_chains_ = 0;
  // Of the latest chain that named a group.
  Index group_ = -1;
  std::uint64_t group_leader_ = 0;
  std::size_t group_device_ = 0;
};

class Flow {
 public:
  // Its tickets have this bit set.
  static constexpr std::uint64_t ticket_mark = std::uint64_t{1} << 63;

  Flow(const std::vector<Station*>& stations, CompletionSink& sink, const Observer& observer);
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  ~Flow();

  // The host does panels and what no device can. It takes other chains only if it is among the
  // stations too. With `by_weight`, chains are dealt out by the workers' weights.
  void attach_host(Device& host, bool by_weight);

  // `admit` may throw, and so refuse the call. Nothing after it does.
  void submit(const std::shared_ptr<Call>& call, FunctionRef<void()> admit = [] {});
  void release(Store& store);
  void set_placement(Store& store, Placement placement, std::vector<std::size_t> owners);
  // See the scheduler's. `note` also comes before each `complete`.
  void note(const Completion& completion) noexcept;
  void abandon(const std::exception_ptr& cause) noexcept;
  void complete(const Completion& completion, double time);
  // Starts all that it can. Returns whether it gave up memory that the scheduler waits for.
  bool advance(double time);
  // Fails the chains that have steps left: those of one call, or with null those of all.
  void cancel(const Call* call);

  [[nodiscard]] std::size_t calls() const { return open_calls_.size(); }
  [[nodiscard]] const std::list<std::shared_ptr<Call>>& open_calls() const { return open_calls_; }
  // Of the stores that have been released, and that calls still keep.
  [[nodiscard]] Index lingering_bytes() const { return lingering_bytes_; }
  [[nodiscard]] std::size_t in_flight() const { return in_flight_; }
  // The commands that run on a device or wait for it.
  [[nodiscard]] std::size_t commands(std::size_t device) const;
  // Whether it has memory pinned or commands queued on the device.
  [[nodiscard]] bool occupies(std::size_t device) const;
  // Nor any chain that waits for it, or home that it has been handed.
  [[nodiscard]] bool has_left(std::size_t device) const {
    return !occupies(device) && posts_[device].waiting.empty() && posts_[device].lent.empty();
  }
  // The tiles that are up to date on each device, and last at home.
  [[nodiscard]] std::vector<Index> census(const Store& store) const;

 private:
  struct Chain {
    std::shared_ptr<Call> call;
    std::size_t part = 0;
    Index index = 0;
    TileChain plan = {};
    std::uint64_t number = 0;
    std::uint64_t leader = 0;  // the number of the first chain of its group
    Version* output = nullptr;
    bool repeats = false;  // its call may have ended

    std::size_t device = 0;
    std::size_t came_from = 0;  // once it has gone on to the host
    double seconds = 0;         // predicted for what is not yet bound
    Index stage = 0;
    std::vector<Step> steps = {};  // of that stage
    std::size_t next = 0;
    Directory::Entry* sum = nullptr;  // null if it works at home
    Index commands = 0;
    bool declined = false;  // by its device; it starts again on the host
    std::shared_ptr<const Failure> error = nullptr;

    void for_steps(Index of_stage, Emit each) const {
      call->parts[part].stage(index, of_stage, each);
    }
    [[nodiscard]] std::vector<Step> steps_of(Index of_stage) const;
    [[nodiscard]] bool owns(const Matrix& view) const;
    [[nodiscard]] Version* version_of(const Matrix& view) const;
    [[nodiscard]] Version* old() const;  // that it starts from, if any
  };
  using Chains = std::list<Chain>;

  // A command, and what it holds until it has ended.
  struct Order {
    Command command = {};
    std::uint64_t after = 0;  // an upload
    Chain* chain = nullptr;
    Version* written_back = nullptr;
    std::vector<Directory::Entry*> pins = {};
    std::vector<Store*> homes = {};
    // Of a hand-over, which may outlast the store's calls and its owner.
    std::shared_ptr<Store> keeps = nullptr;
    // Of a chain, and what it becomes when the command has written the home.
    std::shared_ptr<Call::Mark> mark = nullptr;
    Call::Mark reaches = {};
  };

  struct Post {
    Station* station = nullptr;
    Chains waiting;  // the oldest first
    Chains open;
    std::array<std::deque<Order>, lane_count> lanes;  // the first of each may be running
    std::array<bool, lane_count> running{};
    std::uint64_t uploaded = 0;  // the ticket of the last upload that ended
    std::list<Version*> held;    // what is nowhere else, the least recently used first
    std::set<Store*> lent;       // whose homes have been handed to it
    Index sum_bytes = 0;
    Index leaving_bytes = 0;  // being written back
    double backlog = 0;       // seconds
    double dealt = 0;         // flops, for dealing by weight
    bool crowded = false;     // a chain has had to make way, so none is to open until one has ended
    int failed_downloads = 0;  // in a row

    // It is lost, and so is what it holds. That may be the only copy, so one failure is too few.
    [[nodiscard]] bool unreadable() const {
      return failed_downloads >= 3 || !station->is_credible();
    }
    [[nodiscard]] bool idle() const;
    [[nodiscard]] bool has_room_in_queue() const;
  };

  enum class Outcome : std::uint8_t { bound, waits, lacks_memory, too_large };
  class Binding;

  // flow.cpp
  bool lower_next();
  void lower(const std::shared_ptr<Call>& call, Index index, const TileChain& plan);
  template <class Each>
  static void for_inputs(const Chain& chain, Each each) {
    if (chain.plan.updates) each(chain.old());
    for (Index stage = 0; stage < chain.plan.stages; ++stage) {
      chain.for_steps(stage, [&](const Step& step) {
        for (const Matrix& view : step.inputs()) {
          if (!chain.owns(view)) each(chain.version_of(view));
        }
      });
    }
  }
  void enqueue(Chains& from, Chains::iterator chain, std::optional<std::size_t> device = {});
  bool serve(std::size_t device);
  bool settle(std::size_t device);
  void go_on_at_home(Chain& chain);
  Outcome open_next(std::size_t device);
  bool relieve(std::size_t device, Chains::iterator blocked, Outcome why);
  void close(Chains& from, Chains::iterator position);
  void end_if_done(Call& call);

  // flow_abandon.cpp
  static std::shared_ptr<Call::Mark> mark_of(const std::shared_ptr<Call>& call, std::size_t part,
                                             Index chain);
  void salvage(Tile& tile, const std::shared_ptr<const Failure>& error);
  void fail(Version& version, const std::shared_ptr<const Failure>& error);
  void disown(Version& version);

  // flow_commands.cpp
  void dispatch(std::size_t device);
  void blame(std::size_t device, const Completion& completion);
  void end_order(std::size_t device, Order& order, const Completion& completion);

  // flow_binding.cpp
  Outcome open(Chain& chain);
  Outcome bind(Chain& chain);
  std::uint64_t queue(std::size_t device, Lane lane, const BoundStep& step, Order order);
  Family family_of(std::size_t device, const Step& step) const;

  // flow_homes.cpp
  static bool may_replace(const Version& version, const Version* own_input);
  void take_home(Version& version);
  // A home, and whether it is its device that is to use it.
  using Claim = std::pair<Store*, bool>;
  bool claim(std::span<const Claim> claims);
  void hand_over(Store& store, bool to_device);
  void end_turn(Store& store, bool to_device, const Completion& completion);
  bool download(std::size_t device, Version& version, Directory::Entry& from, Chain* chain);
  bool write_back(Version& version);
  void end_download(std::size_t device, const Order& order, const Completion& completion);
  bool make_room(std::size_t device, double keep);
  void hold(Version& version, std::size_t device);
  void let_go(Version& version);
  void forget_copies(Version& version);
  void sweep(Tile& tile);
  void retire_if_unused(Store& store);

  // flow_placement.cpp
  void place(Chain& chain, std::optional<std::size_t> wish);
  [[nodiscard]] const Worker* worker_of(std::size_t device, Type type) const;
  struct Estimate {
    double seconds = 0;
    double computing = 0;  // the same without its transfers
    double end = 0;
    double flops = 0;
    bool possible = true;
  };
  [[nodiscard]] std::vector<Estimate> estimate(const Chain& chain) const;
  [[nodiscard]] bool host_stands_back(const Chain& chain,
                                      std::span<const Estimate> estimates) const;

  // flow_recovery.cpp
  bool wind_down(std::size_t device);
  void rewind(std::size_t device, Chains::iterator chain, std::optional<std::size_t> to = {});
  void lose_home(Store& store, const std::string& why);
  static void confirm_map(Call& call);
  bool leave_homes(std::size_t device);
  void recover(Version& version, const std::string& why);

  CompletionSink& sink_;
  const Observer& observer_;
  Station own_host_;
  std::deque<Post> posts_;  // the host last
  std::size_t host_;
  bool by_weight_ = false;

  using Calls = std::list<std::shared_ptr<Call>>;
  using Stores = std::map<const Store*, std::shared_ptr<Store>>;
  Calls open_calls_;
  Calls unlowered_;
  Stores stores_;  // that calls have named, until they retire
  std::shared_ptr<const Failure> shortage_ =
      shared({Fault::memory, "the host ran out of memory while the call was under way"});
  // Kept to the end of a pass, which may still refer to them.
  std::vector<std::vector<Tile>> retired_;
  Stores retired_stores_;
  Index lingering_bytes_ = 0;
  std::size_t chains_ = 0;
  std::size_t in_flight_ = 0;
  std::uint64_t last_chain_ = 0;
  std::uint64_t last_ticket_ = ticket_mark;
  bool stalled_ = false;  // a pass has found nothing to do, and no command is under way
  std::uint64_t identity_ = fresh_identity();  // the job, in the directories, of its scratch
  bool rested_ = true;
  double time_ = 0;
};

}  // namespace tessera
