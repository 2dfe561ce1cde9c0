// Runs operations on devices: admits tasks, orders their commands, and commits their results.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <queue>
#include <unordered_map>
#include <vector>

#include "core/operation.hpp"
#include "runtime/flow.hpp"
#include "runtime/graph.hpp"
#include "runtime/written.hpp"

namespace tessera {

// One operation on its way through the scheduler. Its owner keeps it alive until it is done.
struct Job {
  Job(const Product& product, Operation& operation) : product(product), operation(operation) {}

  Product product;
  Operation& operation;
  std::vector<std::size_t> takers;  // the devices that may take chains from the others

  Written* written = nullptr;  // if set, it gets each box as C does
  HostBlas blas;
  bool verifies = false;
  bool commits_whole_tiles = false;
  FloatMode mode;  // these two go to its commands
  std::optional<int> below_unknowns;

  bool done = false;
  bool cancelled = false;  // and so is incomplete
  bool offloaded = false;  // a device other than the host did part of it
  bool declined = false;   // a device has declined a command, and given its work back
  SpecialsMet specials;
  double flops_done = 0;
  // What failed devices left. C holds none of it, so it can be run again.
  std::vector<Box> undone;
  // Then `undone` is not to be trusted, and only `written` tells what is left.
  bool abandoned = false;

 private:
  friend class Scheduler;
  std::uint64_t identity_ = fresh_identity();
  std::size_t commands_ = 0;
};

// What the devices have in hand at one moment.
struct Load {
  struct OfDevice {
    std::size_t commands = 0;
    Index bytes = 0;
    Index budget = 0;
  };
  std::size_t calls = 0;
  std::vector<OfDevice> devices;  // and last the host, as far as it works on resident tiles
};

// A state machine without threads, locks or a clock of its own, so that the engine and the
// simulator drive the very same code.
class Scheduler {
 public:
  Scheduler(std::size_t devices, CompletionSink& sink, Observer observer);

  // Makes a device known, for one type. Its index is that of the worker.
  void attach(Device& device, Type type, Worker worker);
  // The devices that have that type and have not failed, with their models as corrected so far.
  [[nodiscard]] std::vector<Worker> workers(Type type) const;

  void start(Job& job, double time);
  void complete(const Completion& completion, double time);

  // These take effect with the next `advance`, as does what is done to the flow.
  void cancel(Job& job);
  void cancel_all();
  void remove(std::size_t device);
  // Whether a device that is out has nothing left. Only then may it be restored.
  [[nodiscard]] bool has_left(std::size_t device) const;
  void restore(std::size_t device);
  Flow& flow() { return flow_; }
  void advance(double time);

  [[nodiscard]] Load load() const;
  // The commands that devices hold now.
  [[nodiscard]] std::size_t in_flight() const { return in_flight_ + flow_.in_flight(); }
  // Once anything else has thrown, only these two may be called. The first takes the place of
  // `complete`, and records only what a command has written. When none is in flight, the second
  // ends all jobs and calls, after which the scheduler is sound again. Neither needs memory.
  void note(const Completion& completion) noexcept;
  void abandon(const std::exception_ptr& cause) noexcept;

 private:
  using Ticket = Graph::Node;

  struct Node {
    Command command;
    std::size_t device = 0;
    Job* job = nullptr;
    double seconds = 0;  // predicted
    std::array<Directory::Entry*, role_count> pins{};
    bool commits = false;
    std::optional<Box> writes = std::nullopt;  // to C
  };

  // A chain from its first task until C holds its sum.
  struct Chain {
    Job* job = nullptr;
    Box box;
    Directory::Entry* sum = nullptr;  // pinned until the last task is admitted
    bool open = true;
    bool in_place = false;  // each of its steps writes C
    Index depth_admitted = 0;
  };

  struct LaneState {
    std::priority_queue<Ticket, std::vector<Ticket>, std::greater<>> ready;  // the oldest first
    std::size_t queued = 0;                                                  // ready or not
    double queued_seconds = 0;
    bool running = false;
    double running_since = 0;
    double running_seconds = 0;  // predicted
  };

  struct Slot : Station {
    std::array<LaneState, lane_count> lanes;
    std::unordered_map<std::uint64_t, Chain> chains;
    // The job that has chains with tasks still to admit. The device admits no other job's until
    // they are in, or two jobs could each hold half of its memory and wait for the rest.
    Job* holder = nullptr;
    std::size_t open_chains = 0;

    [[nodiscard]] bool drained() const;

    [[nodiscard]] bool hungry() const;  // for a task, whatever its uploads need

    [[nodiscard]] double backlog(Lane lane, double time) const;
  };

  std::vector<Station*> stations();
  void fill(std::size_t device);
  std::optional<Directory::Reservation> reserve(std::size_t device, const Task& task,
                                                const Job& job);
  Job* next_job(std::size_t device);
  bool take_chain(std::size_t device, Job& job);
  void admit(std::size_t device, Job& job, const Task& task,
             const Directory::Reservation& reservation);
  void add_node(Node node, std::span<const Touch> touches);
  void dispatch(std::size_t device);
  void retire(Ticket ticket);
  bool wind_down(std::size_t device);
  void end_finished_jobs();

  CompletionSink& sink_;
  Observer observer_;
  std::vector<Slot> slots_;
  Flow flow_;
  std::vector<Job*> jobs_;  // the oldest first
  Graph graph_;
  std::unordered_map<Ticket, Node> nodes_;
  Ticket last_ticket_ = 0;
  std::size_t in_flight_ = 0;
  double time_ = 0;
};

}  // namespace tessera
