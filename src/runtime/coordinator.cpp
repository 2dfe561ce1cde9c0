#include "runtime/coordinator.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/clock.hpp"

namespace tessera {

Coordinator::Coordinator(std::size_t devices, Observer observer)
    : scheduler_(devices, *this, std::move(observer)) {}

void Coordinator::attach(Device& device, Type type, Worker worker) {
  const std::lock_guard lock(mutex_);
  scheduler_.attach(device, type, std::move(worker));
}

std::vector<Worker> Coordinator::workers(Type type) const {
  const std::lock_guard lock(mutex_);
  return broken_ ? std::vector<Worker>() : scheduler_.workers(type);
}

void Coordinator::run(Job& job, const std::function<void(double)>& progress) {
  std::unique_lock lock(mutex_);
  if (broken_) std::rethrow_exception(broken_);
  waiting_.push_back(&job);
  try {
    scheduler_.start(job, now());
  } catch (...) {
    broken_ = std::current_exception();
  }
  // Starting one job can end another, whose work for a lost device it gives back.
  changed_.notify_all();

  const auto over = [&] { return job.done || (broken_ && scheduler_.in_flight() == 0); };
  std::exception_ptr from_progress;
  while (!changed_.wait_for(lock, std::chrono::milliseconds(100), over)) {
    const double flops = job.flops_done;
    lock.unlock();
    try {
      if (!from_progress) progress(flops);
    } catch (...) {
      from_progress = std::current_exception();  // Devices still hold the caller's memory.
    }
    lock.lock();
  }
  std::erase(waiting_, &job);
  if (!job.done) std::rethrow_exception(broken_);
  if (from_progress) std::rethrow_exception(from_progress);
}

void Coordinator::complete(const Completion& completion) noexcept {
  const std::lock_guard lock(mutex_);
  if (broken_) {
    scheduler_.ignore_completion();
  } else {
    try {
      scheduler_.complete(completion, now());
    } catch (...) {
      broken_ = std::current_exception();
    }
  }
  if (broken_ || std::ranges::any_of(waiting_, &Job::done)) changed_.notify_all();
}

}  // namespace tessera
