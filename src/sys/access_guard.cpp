#include "sys/access_guard.hpp"

#include <utility>

#include "core/error.hpp"

namespace tessera {

AccessGuard::Entry::Entry(AccessGuard& guard, int AccessGuard::* count)
    : guard_(guard), count_(count) {
  const std::lock_guard lock(guard.mutex_);
  if (guard.closed_) throw Failure(Fault::silent, "it has been set aside");
  ++(guard.*count);
}

AccessGuard::Entry::~Entry() {
  const std::lock_guard lock(guard_.mutex_);
  --(guard_.*count_);
  ++guard_.visits_;
}

AccessGuard::Heartbeat AccessGuard::heartbeat() const {
  const std::lock_guard lock(mutex_);
  return {visits_, inside_ > 0, extended_ > 0};
}

bool AccessGuard::close(std::uint64_t visits) {
  const std::lock_guard lock(mutex_);
  if (visits != visits_ || inside_ > 0) return false;

  return closed_ = true;
}

bool AccessGuard::is_closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

void AccessGuard::note_return() {
  const std::lock_guard lock(mutex_);
  --stuck_;
}

void AccessGuard::note_stuck() {
  const std::lock_guard lock(mutex_);
  ++stuck_;
}

void AccessGuard::when_safe(std::function<void()> release) {
  {
    const std::lock_guard lock(mutex_);
    if (stuck_ > 0) return parked_.push_back(std::move(release));
  }
  release();
}

bool AccessGuard::reopen() {
  std::unique_lock lock(mutex_);
  if (stuck_ > 0) return false;
  closed_ = false;
  const auto parked = std::exchange(parked_, {});
  lock.unlock();
  for (const auto& release : parked) release();
  return true;
}

}  // namespace tessera
