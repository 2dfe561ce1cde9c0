// The real scheduler on a virtual clock, with devices that only let time pass.
//
// Unlike the simulator of the tests, whose commands have a fixed length, commands here slow each
// other down where they share something: the host's cores, its copying threads, or a link.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "runtime/scheduler.hpp"
#include "tools/machine_model.hpp"

namespace tessera {

// A stretch of one lane's time, and how much of it went to commands.
struct Stretch {
  double start = 0;
  double end = 0;
  double busy = 0;
};

// What one device has done, counted as the statistics count it.
struct Tally {
  std::array<Index, family_names.size()> tasks{};
  std::array<double, lane_count> seconds{};
  std::array<Index, lane_count> bytes{};
  std::array<std::vector<Stretch>, lane_count> commands;
  double busy_seconds = 0;
  double flops = 0;
};

// One call of the host's BLAS or LAPACK, on all of its cores.
double host_seconds(const DeviceModel& host, const Product& product);
double host_seconds(const DeviceModel& host, const Step& step);

class Rehearsal final : private CompletionSink {
 public:
  // A call with more commands is refused, since it would take minutes to predict.
  static constexpr Index most_commands = 1'000'000;
  static Failure too_long();

  // The model must outlive it.
  Rehearsal(const MachineModel& model, Type type, bool by_weight);
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal();

  // A worker's index is its member's.
  [[nodiscard]] std::vector<Worker> workers() const { return scheduler_.workers(type_); }

  // Each returns when its work has ended.
  void run(Job& job);
  void run(std::shared_ptr<Call> call);
  void run_on_host(Family family, double flops, double seconds);

  // Forgets the time and the tallies, but not what the devices hold.
  void start_counting();
  [[nodiscard]] double seconds() const { return time_ - zero_; }
  // One for each member, and then the host's if that is none.
  [[nodiscard]] const std::vector<Tally>& tallies() const { return tallies_; }

 private:
  class Actor;

  // A part of something shared that a command needs to run at its full speed.
  struct Demand {
    std::size_t resource = 0;
    double part = 0;
  };
  struct Running {
    Completion completion;
    double left = 0;  // seconds at full speed
    std::array<Demand, 2> demands = {};
    double start = 0;
    double slowdown = 1;
  };

  void complete(const Completion& /*completion*/) noexcept override {}
  void begin(Running command);
  void play();
  void record(const Event& event);

  const MachineModel& model_;
  Type type_;
  double time_ = 0;
  double zero_ = 0;
  Index commands_ = 0;
  std::size_t host_;  // its place among the tallies
  std::vector<Tally> tallies_;
  std::vector<Running> running_;
  std::vector<double> loads_;  // of each resource
  std::vector<std::unique_ptr<Actor>> actors_;
  Scheduler scheduler_;
};

}  // namespace tessera
