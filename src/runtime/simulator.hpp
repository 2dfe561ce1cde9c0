// Devices on a virtual clock, under the real scheduler.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/scheduler.hpp"

namespace tessera {

struct SimulatedDevice {
  DeviceInfo info;
  Index budget = 0;
  Profile believed;  // what the planner is told
  Profile actual;    // what commands take
};

class Simulator final : private CompletionSink {
 public:
  // Sees each command as it ends. It may do the arithmetic, and may make the command fail.
  using Effect = std::function<void(std::size_t device, const Command&, Completion&)>;

  explicit Simulator(std::span<const SimulatedDevice> devices, Observer observer = {},
                     Effect effect = {});
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;
  ~Simulator();

  [[nodiscard]] std::vector<Worker> workers(Type type) const;

  // Starts the jobs together, and returns the virtual seconds until the last has ended.
  double run(std::span<Job* const> jobs);

 private:
  class Virtual;
  struct Pending {
    std::size_t device;
    Command command;
    Completion completion;
  };

  void complete(const Completion& completion) noexcept override;

  Effect effect_;
  double time_ = 0;
  std::multimap<double, Pending> pending_;  // by the time at which they end
  std::vector<std::unique_ptr<Virtual>> devices_;
  Scheduler scheduler_;
};

}  // namespace tessera
