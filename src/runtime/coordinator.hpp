// Puts the scheduler under one lock and on the real clock.
//
// There is no coordinating thread: whoever brings a job or a completion advances the scheduler. A
// lane therefore finds its next command waiting as soon as it has reported the last.
//
// The scheduler throws when the host has no memory for its books, and leaves them half done.
// Nothing is started then. Once the running commands have ended, all jobs and calls are abandoned,
// and the scheduler starts afresh.
#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <vector>

#include "core/function_ref.hpp"
#include "runtime/scheduler.hpp"

namespace tessera {

class Coordinator final : private CompletionSink {
 public:
  Coordinator(std::size_t devices, Observer observer);

  void attach(Device& device, Type type, Worker worker);
  // The devices that can work on that type now.
  [[nodiscard]] std::vector<Worker> workers(Type type) const;

  [[nodiscard]] Load load() const;

  // Returns when the job is done and no device touches its matrices any more. Meanwhile it tells
  // `progress`, now and then, the flops done.
  void run(Job& job, FunctionRef<void(double)> progress);

  // Calls `change` on the flow, under the lock, and then starts whatever it can.
  void change(FunctionRef<void(Flow&)> change);
  // Of a borrowed store, it returns once no device touches that any more.
  void release(Store& store) noexcept;
  void cancel(Job& job);
  void cancel_all();
  // Both return once the device has nothing left of its earlier work.
  void remove(std::size_t device);
  void restore(std::size_t device);

  // Returns once `over`, which is asked under the lock, is true. Meanwhile it calls `tick` now and
  // then, outside the lock. It throws only what `tick` has thrown, and only at its end.
  void wait(FunctionRef<bool(const Flow&)> over, FunctionRef<void()> tick = [] {});

 private:
  // In a list through the waiting threads' stacks.
  struct Waiter {
    FunctionRef<bool(const Flow&)> over;
    Waiter* next;
  };

  void complete(const Completion& completion) noexcept override;

  std::unique_lock<std::mutex> lock_when_sound();
  void advancing(FunctionRef<void()> action) noexcept;
  void alter(FunctionRef<void()> action);
  void wait_until_left(std::size_t device);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Scheduler scheduler_;
  Waiter* waiters_ = nullptr;
  std::exception_ptr broken_;  // what the scheduler has thrown, until it starts afresh
};

}  // namespace tessera
