// What stands between a device's threads and memory that is not theirs.
//
// A thread that hangs in a driver cannot be stopped, and may come back at any time. So it touches
// the caller's memory only inside the guard, which is closed when the device is given up, and what
// it may still use is parked instead of being freed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

namespace tessera {

// The seconds that a compiler may add to a deadline.
inline constexpr double longest_extension = 600;

// Silence is counted in ticks, so that it does not grow while the whole process is stopped.
inline double tick_for(double timeout) { return std::clamp(timeout / 8, 1e-3, 0.25); }

class AccessGuard {
 public:
  // Throws if it is closed. `work` must not wait for the device.
  template <class Work>
  void pass(Work work) {
    const Entry visit(*this, &AccessGuard::inside_);
    work();
  }

  // While one lives, the device has a reason to be silent, such as a compiler at work.
  class Entry {
   public:
    Entry(AccessGuard& guard, int AccessGuard::* count);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

   private:
    AccessGuard& guard_;
    int AccessGuard::* count_;
  };
  [[nodiscard]] Entry extend_deadline() { return {*this, &AccessGuard::extended_}; }

  struct Heartbeat {
    std::uint64_t visits;
    bool inside;
    bool extended;
  };
  [[nodiscard]] Heartbeat heartbeat() const;
  // Unless there has been a visit since.
  bool close(std::uint64_t visits);
  [[nodiscard]] bool is_closed() const;

  // Of a thread that is in the driver when the guard closes.
  void note_stuck();
  void note_return();

  // Calls `release` now, or if threads are stuck then with the next `reopen` that succeeds.
  void when_safe(std::function<void()> release);
  // Unless threads are stuck.
  bool reopen();

 private:
  mutable std::mutex mutex_;
  std::uint64_t visits_ = 0;
  int inside_ = 0;
  int extended_ = 0;
  int stuck_ = 0;
  bool closed_ = false;
  std::vector<std::function<void()>> parked_;
};

// For the body of a destroying `operator delete`.
template <class T>
void destroy_and_free(T* object) {
  object->~T();
  ::operator delete(object);
}

}  // namespace tessera
