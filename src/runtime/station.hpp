// What the runtime knows of one device, whichever kind of work it gives it.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "plan/tiling.hpp"
#include "runtime/directory.hpp"

namespace tessera {

// Halves have a worker of their own only where a kernel takes them as they are. Elsewhere they are
// widened, and count as f32.
struct Workers : PerKernelType<Worker> {
  void set(Type type, Worker worker) { PerKernelType::operator[](type) = std::move(worker); }
  Worker& operator[](Type type) { return PerKernelType::operator[](serving(type)); }
  const Worker& operator[](Type type) const { return PerKernelType::operator[](serving(type)); }

 private:
  [[nodiscard]] Type serving(Type type) const {
    return PerKernelType::operator[](type).device != nullptr ? type : real_of(type);
  }
};

struct Station {
  Device* device = nullptr;
  Workers workers;
  std::unique_ptr<Directory> directory;
  bool lost = false;
  // If not 0 the device has only run out of memory, and comes back with this once it is quiet.
  Index smaller_budget = 0;
  int shortages = 0;  // of the host's memory, since the runtime was last idle
  // A product in the caller's memory waits for room, which resident tiles must give up.
  bool contested = false;

  DeviceState state = DeviceState::working;  // also while it only waits for a smaller budget

  // Returns its new state.
  DeviceState fail(Fault fault) {
    // A device that cannot hold this much is not worth another try.
    constexpr Index least_budget = Index{2} << 20;
    constexpr int most_shortages = 2;
    const Index half = directory->attempted_bytes() / 2;
    if (!std::exchange(lost, true)) {
      smaller_budget = half >= least_budget ? half : 0;
      // The host's lack of memory may pass, so the budget shrinks only if it does not.
      if (fault == Fault::host_memory && ++shortages <= most_shortages)
        smaller_budget = directory->budget();
    }
    if (fault != Fault::memory && fault != Fault::host_memory) smaller_budget = 0;
    if (smaller_budget > 0) return state;
    return state = std::max(state, fault == Fault::silent  ? DeviceState::silent
                                   : fault == Fault::wrong ? DeviceState::wrong
                                                           : DeviceState::failed);
  }
  // It stops as if it had failed, but comes back as it was.
  void give_work_back() {
    if (!std::exchange(lost, true)) smaller_budget = directory->budget();
  }
  // Once it is quiet, and holds nothing.
  void come_back() {
    directory->set_budget(smaller_budget);
    for (Worker& worker : workers.values) worker.budget = smaller_budget;
    smaller_budget = 0;
    lost = false;
  }
  // Whether what it holds could still be fetched and believed.
  [[nodiscard]] bool is_credible() const { return state < DeviceState::silent; }

  [[nodiscard]] bool is_running() const { return running_ > 0; }
  void forget_commands() { running_ = 0; }
  void begin_command(double time) {
    if (running_++ == 0) busy_since_ = time;
  }
  // Returns the time that it has been busy since the last one ended.
  double end_command(double time) {
    --running_;
    return time - std::exchange(busy_since_, time);
  }

 private:
  int running_ = 0;
  double busy_since_ = 0;
};

}  // namespace tessera
