#include "engine/merging_queue.hpp"

#include <algorithm>
#include <vector>

namespace tessera {
namespace {

// Enough for an upload, a kernel and a download to overlap, or for a few devices. More would only
// move the queue to where it has no bound.
constexpr int most_batches_running = 4;

constexpr double tick_seconds = 0.1;

// A year stands for any longer time, which the clock could not count.
std::chrono::steady_clock::time_point after(double seconds) {
  using Clock = std::chrono::steady_clock;
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(
                            std::chrono::duration<double>(std::clamp(seconds, 0.0, 3e7)));
}

}  // namespace

void MergingQueue::serve(const Request& request, const Runner& run) {
  Guest guest{.request = request, .next_tick = after(tick_seconds)};
  std::unique_lock lock(mutex_);
  enter(guest, lock);
  while (guest.stage != Guest::Stage::done) {
    if (guest.stage == Guest::Stage::queued && request.cancellation.has_come()) {
      leave(guest);
      throw cancelled();
    }
    const bool leads = guest.stage == Guest::Stage::queued && queue_.front() == &guest;
    if (leads && may_start()) {
      lead(run, lock);
    } else {
      doze(guest, lock, leads && running_ == 0 ? guest.due : Clock::time_point::max());
    }
  }
  if (guest.outcome.failed) throw Failure(guest.outcome.fault, "{}", guest.outcome.error);
}

// May end early.
void MergingQueue::doze(Guest& guest, std::unique_lock<std::mutex>& lock, Clock::time_point until) {
  if (Clock::now() < guest.next_tick) {
    guest.wake.wait_until(lock, std::min(until, guest.next_tick));
    return;
  }
  lock.unlock();
  try {
    if (guest.request.tick) guest.request.tick();
  } catch (const std::exception&) {  // The guest cannot leave, since a leader may have taken it.
  }
  lock.lock();
  guest.next_tick = after(tick_seconds);
}

void MergingQueue::enter(Guest& guest, std::unique_lock<std::mutex>& lock) {
  outside_.push_back(&guest);
  admit();
  const Cancellation& cancellation = guest.request.cancellation;
  const Clock::time_point deadline = after(limits_.patience);
  while (guest.stage == Guest::Stage::outside && Clock::now() < deadline &&
         !cancellation.has_come())
    doze(guest, lock, deadline);
  if (guest.stage != Guest::Stage::outside) return;
  std::erase(outside_, &guest);
  const Index queued = counts_.queued_rows;
  admit();
  cancellation.check();
  ++counts_.refused;
  ++totals_.refused;
  throw Failure(Fault::busy, "the batcher's queue holds {} of its {} rows; try again later", queued,
                limits_.queue_rows);
}

void MergingQueue::leave(Guest& guest) {
  std::erase(queue_, &guest);
  counts_.queued_rows -= guest.request.x.rows();
  totals_.queued_rows -= guest.request.x.rows();
  admit();
  wake_first();
}

// In order, so that small requests cannot keep a large one out.
void MergingQueue::admit() {
  while (!outside_.empty()) {
    Guest& guest = *outside_.front();
    const Index rows = guest.request.x.rows();
    if (!queue_.empty() && rows > limits_.queue_rows - counts_.queued_rows) break;
    queue_.splice(queue_.end(), outside_, outside_.begin());
    guest.stage = Guest::Stage::queued;
    guest.due = after(limits_.delay);
    guest.wake.notify_one();
    counts_.queued_rows += rows;
    totals_.queued_rows += rows;
  }
  if (!queue_.empty() && may_start()) wake_first();
}

// A batch that could still grow gains nothing by queueing on the device behind another.
bool MergingQueue::may_start() const {
  if (counts_.queued_rows >= std::min(limits_.rows, limits_.queue_rows) || !outside_.empty())
    return running_ < most_batches_running;
  const Guest& first = *queue_.front();
  return running_ == 0 && (queue_.size() >= regulars_ || Clock::now() >= first.due);
}

void MergingQueue::wake_first() {
  if (!queue_.empty()) queue_.front()->wake.notify_one();
}

void MergingQueue::lead(const Runner& run, std::unique_lock<std::mutex>& lock) {
  std::list<Guest*> guests;
  Index rows = 0;
  const FloatMode mode = queue_.front()->request.mode;
  do {
    rows += queue_.front()->request.x.rows();
    queue_.front()->stage = Guest::Stage::taken;
    guests.splice(guests.end(), queue_, queue_.begin());
  } while (!queue_.empty() && queue_.front()->request.x.rows() <= limits_.rows - rows &&
           queue_.front()->request.mode == mode);
  counts_.queued_rows -= rows;
  totals_.queued_rows -= rows;
  ++running_;
  admit();

  lock.unlock();
  run_for(guests, run);
  lock.lock();

  --running_;
  regulars_ = guests.size() + queue_.size();
  wake_first();
  Index served = 0;
  for (Guest* guest : guests) {
    guest->stage = Guest::Stage::done;
    guest->wake.notify_one();
    if (guest->outcome.failed) continue;
    served += guest->request.x.rows();
    ++counts_.requests;
    ++totals_.requests;
  }
  counts_.products += served > 0 ? 1 : 0;
  counts_.rows += served;
  counts_.most_rows = std::max(counts_.most_rows, served);
}

void MergingQueue::run_for(const std::list<Guest*>& guests, const Runner& run) noexcept {
  const auto fail_all = [&](const std::exception& error, Fault unless_it_says) {
    for (Guest* guest : guests) {
      if (guest->outcome.failed) continue;
      guest->outcome.fault = unless_it_says;
      guest->outcome.fail(error);
    }
  };
  try {
    std::vector<const Request*> batch;
    for (Guest* guest : guests) {
      if (guest->request.cancellation.has_come()) {
        guest->outcome.fail(cancelled());
      } else {
        batch.push_back(&guest->request);
      }
    }
    if (!batch.empty()) run(batch);
  } catch (const std::bad_alloc& error) {
    fail_all(error, Fault::memory);
  } catch (const std::exception& error) {
    fail_all(error, Fault::internal);
  }
}

BatchCounts MergingQueue::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace tessera
