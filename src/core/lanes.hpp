// The threads on which a backend runs its commands, one for each lane.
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

namespace tessera {

class Lanes {
 public:
  // Runs one command to its end and fills in what it moved, or throws.
  using Executor = std::function<void(const Command&, Completion&)>;

  // With `core`, all three threads stay on it.
  explicit Lanes(Executor executor, std::optional<int> core = std::nullopt);
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  void submit(const Command& command, CompletionSink& sink);

 private:
  struct Queue {
    std::deque<std::pair<Command, CompletionSink*>> commands;
    std::condition_variable wake;
    std::thread thread;
  };

  void serve(Queue& queue);
  void stop();
  [[nodiscard]] Completion execute(const Command& command) const noexcept;

  Executor executor_;
  std::mutex mutex_;
  bool stopping_ = false;
  std::array<Queue, lane_count> queues_;
};

}  // namespace tessera
