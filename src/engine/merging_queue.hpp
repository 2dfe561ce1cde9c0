// A bounded queue whose requests are served in batches, by the threads that bring them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <span>

#include "engine/cancellation.hpp"
#include "telemetry/statistics.hpp"

namespace tessera {

class MergingQueue {
 public:
  struct Limits {
    Index rows = 1;        // of a batch; a larger request goes alone
    double delay = 0;      // for which a request waits for others, in seconds
    Index queue_rows = 1;  // an empty queue takes any one request
    double patience = 0;   // for which a request waits for room
  };
  struct Request {
    Matrix x;
    Matrix y;
    Cancellation cancellation;
    std::function<void()> tick;  // about ten times a second while it waits
    FloatMode mode = {};         // the same for all of a batch
  };
  using Batch = std::span<const Request* const>;
  using Runner = std::function<void(Batch)>;

  MergingQueue(Limits limits, BatchTotals& totals) : limits_(limits), totals_(totals) {}

  // Returns once some thread has run a batch with the request in it, and throws what that threw.
  void serve(const Request& request, const Runner& run);
  [[nodiscard]] BatchCounts counts() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Guest {
    enum class Stage : std::uint8_t { outside, queued, taken, done };

    const Request& request;
    Stage stage = Stage::outside;
    Clock::time_point due = {};  // when it has waited long enough for others
    Clock::time_point next_tick = {};
    std::condition_variable wake = {};
    Completion outcome = {};
  };

  static void doze(Guest& guest, std::unique_lock<std::mutex>& lock, Clock::time_point until);
  void enter(Guest& guest, std::unique_lock<std::mutex>& lock);
  void leave(Guest& guest);
  void admit();
  [[nodiscard]] bool may_start() const;
  void wake_first();
  void lead(const Runner& run, std::unique_lock<std::mutex>& lock);
  static void run_for(const std::list<Guest*>& guests, const Runner& run) noexcept;

  const Limits limits_;
  BatchTotals& totals_;

  mutable std::mutex mutex_;
  // Both have the oldest first. The first in the queue leads the next batch.
  std::list<Guest*> outside_;
  std::list<Guest*> queue_;
  int running_ = 0;
  // The requests that were here when the last batch ended. Their threads are likely to be back at
  // once, and no others are worth waiting for.
  std::size_t regulars_ = SIZE_MAX;
  BatchCounts counts_;
};

}  // namespace tessera
