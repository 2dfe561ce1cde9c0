// What belongs to the thread that has called the C interface: its floating-point mode and flags,
// and whether it has been interrupted.
//
// A call runs in the standard mode, so that planning raises no flag and springs no trap, and so
// that the threads that it starts inherit nothing. Only arithmetic on the caller's numbers runs as
// the caller.
#pragma once

#include <atomic>

#include "core/float_mode.hpp"

namespace tessera {

class CallScope {
 public:
  CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  // Gives the thread its mode back, and raises the call's flags, which may trap.
  ~CallScope();

  // These are of the thread's innermost call. Outside any, the thread is its own caller.
  static FloatMode mode();
  static void raise(int flags);
  static void interrupt();
  // Any thread may read it while the call lasts.
  static const std::atomic<bool>& interrupted();

  // While one lives, the thread computes as the caller, or again as the library.
  class Turn {
   public:
    explicit Turn(bool as_caller);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    CallScope* scope_;
    bool before_ = false;
  };

  // While one lives an interrupt is put off, since others need the work or it cannot be undone.
  class Shield {
   public:
    Shield();
    Shield(const Shield&) = delete;
    Shield& operator=(const Shield&) = delete;
    ~Shield();

   private:
    CallScope* scope_;
  };

 private:
  // Returns whether it was the caller's turn before.
  bool turn(bool to_caller);

  CallScope* outer_;
  FloatMode mode_ = FloatMode::current();
  int callers_flags_;   // of those that are raised: by the caller, or by its arithmetic
  int worked_out_ = 0;  // to be raised at the end
  bool callers_turn_ = false;
  int shields_ = 0;
  bool interrupt_asked_ = false;
  std::atomic<bool> interrupted_{false};
};

template <class Work>
auto as_caller(Work work) {
  const CallScope::Turn turn(true);
  return work();
}

template <class Work>
auto as_library(Work work) {
  const CallScope::Turn turn(false);
  return work();
}

}  // namespace tessera
