// The thread that computes while the calling thread communicates.
#pragma once

#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace tessera::mpi {

class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Runs `job` on the worker and `meanwhile` on this thread, and returns or throws only once both
  // have ended. If both fail, the error is that of `meanwhile`. Without a thread they take turns.
  // The job has this thread's floating-point mode, and raises its flags.
  void overlap(const std::function<void()>& job, const std::function<void()>& meanwhile);

  // Waits for the job for at most this long, and says whether there is none any more.
  bool idle_within(std::chrono::microseconds limit);

 private:
  bool has_thread() noexcept;
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* job_ = nullptr;
  std::exception_ptr failure_;
  std::fenv_t mode_{};
  int flags_ = 0;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace tessera::mpi
