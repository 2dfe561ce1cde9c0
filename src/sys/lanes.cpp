#include "sys/lanes.hpp"

#include <algorithm>
#include <chrono>
#include <exception>

#include "core/clock.hpp"
#include "core/shortage.hpp"

namespace tessera {
namespace {

// A driver may compile inside a launch, and a GPU may be serving other programs.
constexpr double least_deadline = 30;
constexpr double slowdown_allowed = 50;

}  // namespace

Lanes::Lanes(Executor executor, Options options)
    : executor_(std::move(executor)), options_(std::move(options)) {
  constexpr std::array names{"tessera-upload", "tessera-compute", "tessera-commit"};
  try {
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      queues_[lane].thread =
          start_thread(names[lane], [this, lane] { serve(queues_[lane]); }, options_.affinity);
    }
    if (options_.guard != nullptr) watcher_ = start_thread("tessera-watch", [this] { watch(); });
  } catch (...) {
    stop();
    throw;
  }
}

Lanes::~Lanes() { stop(); }

void Lanes::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_watcher_.notify_one();
  if (watcher_.joinable()) watcher_.join();
  for (Queue& queue : queues_) {
    queue.wake.notify_one();
    if (queue.thread.joinable()) queue.thread.join();
  }
}

void Lanes::submit(const Command& command, CompletionSink& sink) {
  Queue& queue = queues_[command.lane];
  {
    const std::lock_guard lock(mutex_);
    queue.commands.emplace_back(command, &sink);
    if (std::exchange(watcher_sleeps_, false) || is_shut()) wake_watcher_.notify_one();
  }
  queue.wake.notify_one();
}

void Lanes::serve(Queue& queue) {
  std::unique_lock lock(mutex_);
  while (true) {
    queue.wake.wait(lock, [&] { return stopping_ || (!queue.commands.empty() && !is_shut()); });
    if (queue.commands.empty()) return;
    const Command command = queue.commands.front().first;
    queue.sink = queue.commands.front().second;
    queue.commands.pop_front();
    queue.completion = {};
    queue.ticket = queue.completion.ticket = command.ticket;
    queue.deadline =
        options_.timeout.value_or(least_deadline + slowdown_allowed * command.expected_seconds);
    ++changes_;
    lock.unlock();
    execute(command, queue.completion);
    lock.lock();
    ++changes_;
    CompletionSink* sink = std::exchange(queue.sink, nullptr);
    if (sink == nullptr) {
      options_.guard->note_return();
      continue;
    }
    lock.unlock();
    sink->complete(queue.completion);
    lock.lock();
  }
}

void Lanes::watch() {
  AccessGuard& guard = *options_.guard;
  const double tick = tick_for(options_.timeout.value_or(INFINITY));
  std::unique_lock lock(mutex_);
  double silence = 0;
  for (std::uint64_t seen = 0; !stopping_;) {
    const auto has_work = [](const Queue& queue) {
      return queue.sink != nullptr || !queue.commands.empty();
    };
    const bool busy = std::ranges::any_of(queues_, has_work);
    if (busy && guard.is_closed()) {
      fail_all(lock, silence);
      continue;
    }
    const AccessGuard::Heartbeat signs = guard.heartbeat();
    const bool moved = std::exchange(seen, changes_ + signs.visits) != changes_ + signs.visits;
    if (!moved && !busy) {
      watcher_sleeps_ = true;
      wake_watcher_.wait(lock, [&] { return stopping_ || !watcher_sleeps_; });
      continue;
    }
    silence = moved || signs.inside ? 0 : silence + tick;
    // One lane may be waiting for another in the driver, so the longest deadline holds for all.
    double deadline = 0;

    for (const Queue& queue : queues_) {
      if (queue.sink != nullptr) deadline = std::max(deadline, queue.deadline);
    }
    if (signs.extended && deadline > 0) deadline += longest_extension;
    if (deadline > 0 && silence > deadline && guard.close(signs.visits)) continue;
    wake_watcher_.wait_for(lock, std::chrono::duration<double>(tick));
  }
}

void Lanes::fail_all(std::unique_lock<std::mutex>& lock, double silence) {
  const auto fail = [&](CompletionSink& sink, Completion completion) {
    completion.failed = true;
    completion.fault = Fault::silent;
    // Without a silence of its own, it is an call that has closed the guard.
    runs_short([&] {
      completion.error = silence > 0 ? fmt::format("it has not answered for {:.3g} s", silence)
                                     : "its driver has stopped answering";
    });
    lock.unlock();
    sink.complete(completion);
    lock.lock();
  };
  // All count as stuck before any is reported, since a report may free memory.
  std::array<std::pair<CompletionSink*, Completion>, lane_count> running;
  for (std::size_t lane = 0; lane < lane_count; ++lane) {
    Queue& queue = queues_[lane];
    auto& [sink, completion] = running[lane];
    sink = std::exchange(queue.sink, nullptr);
    if (sink == nullptr) continue;
    options_.guard->note_stuck();
    completion.ticket = queue.ticket;
    completion.elements_written = queue.completion.elements_written;
  }
  for (auto& [sink, completion] : running) {
    if (sink != nullptr) fail(*sink, std::move(completion));
  }
  for (Queue& queue : queues_) {
    while (is_shut() && !queue.commands.empty()) {
      const std::uint64_t ticket = queue.commands.front().first.ticket;
      CompletionSink& sink = *queue.commands.front().second;
      queue.commands.pop_front();
      fail(sink, {.ticket = ticket, .error = {}});
    }
  }
}

void Lanes::execute(const Command& command, Completion& completion) const noexcept {
  const double start = now();
  try {
    executor_(command, completion);
  } catch (const std::exception& error) {
    completion.fail(error);
  } catch (...) {
    completion.failed = true;
    completion.error = "unknown error";
  }
  completion.seconds = now() - start;
}

}  // namespace tessera
