// The threads on which a backend runs its commands, one for each lane, and the one that watches
// them.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "core/device.hpp"
#include "sys/access_guard.hpp"
#include "sys/threads.hpp"

namespace tessera {

class Lanes {
 public:
  // Runs one command to its end and fills in what it moved, or throws. What it counts as written,
  // it counts inside the guard.
  using Executor = std::function<void(const Command&, Completion&)>;

  struct Options {
    Affinity affinity;
    // With a guard, commands fail once the device has been silent for too long, and so do all that
    // follow until it is opened again. The lanes must not be destroyed while a thread is stuck.
    AccessGuard* guard;
    std::optional<double> timeout;  // in place of one from the commands' expected times
  };

  explicit Lanes(Executor executor, Options options = {});
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  void submit(const Command& command, CompletionSink& sink);

 private:
  struct Queue {
    std::deque<std::pair<Command, CompletionSink*>> commands;
    std::condition_variable wake;
    std::thread thread;
    // Of the command that runs. Whoever takes the sink reports it.
    CompletionSink* sink = nullptr;
    std::uint64_t ticket = 0;
    double deadline = 0;
    Completion completion;
  };

  void serve(Queue& queue);
  void watch();
  void fail_all(std::unique_lock<std::mutex>& lock, double silence);
  void stop();
  void execute(const Command& command, Completion& completion) const noexcept;
  [[nodiscard]] bool is_shut() const {
    return options_.guard != nullptr && options_.guard->is_closed();
  }

  Executor executor_;
  Options options_;
  std::mutex mutex_;
  bool stopping_ = false;
  std::array<Queue, lane_count> queues_;

  std::uint64_t changes_ = 0;  // commands begun and ended
  bool watcher_sleeps_ = false;
  std::condition_variable wake_watcher_;
  std::thread watcher_;
};

}  // namespace tessera
