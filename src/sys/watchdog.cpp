#include "sys/watchdog.hpp"

#include <chrono>
#include <condition_variable>
#include <exception>
#include <system_error>
#include <utility>

#include "sys/threads.hpp"

namespace tessera {
namespace {

thread_local bool is_watched_call = false;

}  // namespace

struct Watchdog::Mailbox {
  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> work;  // until it has ended
  std::exception_ptr error;
  bool abandoned = false;
  bool closing = false;
};

Watchdog::Watchdog(AccessGuard& guard, double timeout)
    : guard_(guard), timeout_(timeout), mailbox_(std::make_shared<Mailbox>()) {}

Watchdog::~Watchdog() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mailbox_->mutex);
  mailbox_->closing = true;
  const bool stuck = mailbox_->abandoned;
  lock.unlock();
  mailbox_->changed.notify_all();
  // An abandoned call may have been the last to own this.
  stuck || is_watched_call ? thread_.detach() : thread_.join();
}

bool Watchdog::has_thread() {
  try {
    if (!thread_.joinable())
      thread_ = start_thread("tessera-errand",
                             [mailbox = mailbox_, &guard = guard_] { serve(mailbox, guard); });
  } catch (const std::system_error&) {
    return false;
  }
  return true;
}

Watchdog::Outcome Watchdog::run(const std::function<void()>& work) {
  std::unique_lock turn(turn_, std::defer_lock);
  if (!is_watched_call) turn.lock();
  if (is_watched_call || !has_thread()) {
    work();
    return Outcome::done;
  }
  Mailbox& mailbox = *mailbox_;
  std::unique_lock lock(mailbox.mutex);
  if (mailbox.abandoned) return Outcome::refused;
  // The copy that stays here ends last, so that what it owns ends on this thread.
  mailbox.work = work;
  mailbox.changed.notify_all();

  const double tick = tick_for(timeout_);
  double silence = 0;
  std::uint64_t seen = guard_.heartbeat().visits;
  while (!mailbox.changed.wait_for(lock, std::chrono::duration<double>(tick),
                                   [&] { return !mailbox.work; })) {
    const AccessGuard::Heartbeat signs = guard_.heartbeat();
    const bool moved = std::exchange(seen, signs.visits) != signs.visits;
    silence = moved || signs.inside ? 0 : silence + tick;
    const bool overdue = silence > timeout_ + (signs.extended ? longest_extension : 0);
    if (!guard_.is_closed() && !(overdue && guard_.close(signs.visits))) continue;
    mailbox.abandoned = true;
    guard_.note_stuck();
    return Outcome::abandoned;
  }
  if (mailbox.error) std::rethrow_exception(std::exchange(mailbox.error, nullptr));
  return Outcome::done;
}

void Watchdog::serve(const std::shared_ptr<Mailbox>& mailbox, AccessGuard& guard) {
  is_watched_call = true;
  std::unique_lock lock(mailbox->mutex);
  while (true) {
    mailbox->changed.wait(lock, [&] { return mailbox->closing || mailbox->work; });
    if (!mailbox->work) return;
    lock.unlock();
    std::exception_ptr error;
    try {
      mailbox->work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    std::function<void()> ended = std::exchange(mailbox->work, nullptr);
    if (std::exchange(mailbox->abandoned, false)) {
      guard.note_return();
      lock.unlock();
      ended = nullptr;
      lock.lock();
    } else {
      mailbox->error = std::move(error);
      ended = nullptr;
      mailbox->changed.notify_all();
    }
  }
}

}  // namespace tessera
