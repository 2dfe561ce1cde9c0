// A thread for driver calls outside the lanes, such as allocations, so that whoever asks for one
// can stop waiting if the driver hangs in it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "sys/access_guard.hpp"

namespace tessera {

class Watchdog {
 public:
  enum class Outcome : std::uint8_t {
    done,
    abandoned,  // it is still running, and has closed the guard
    refused     // an earlier one is
  };

  // A driver may free memory only when its running kernels have ended.
  static constexpr double default_timeout = 120;

  Watchdog(AccessGuard& guard, double timeout);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // Throws what `work` throws. Since it may be abandoned, `work` must own all that it uses, and
  // keep the guard alive.
  Outcome run(const std::function<void()>& work);

 private:
  struct Mailbox;

  static void serve(const std::shared_ptr<Mailbox>& mailbox, AccessGuard& guard);
  bool has_thread();

  AccessGuard& guard_;
  double timeout_;
  std::mutex turn_;  // one call at a time
  std::shared_ptr<Mailbox> mailbox_;
  std::thread thread_;
};

}  // namespace tessera
