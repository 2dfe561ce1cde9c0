#include "core/crew.hpp"

#include <algorithm>

#include "core/shortage.hpp"

namespace tessera {

Crew::Crew(int threads, const Settle& settle) {
  if (threads <= 1) return;
  // A smaller crew is only slower.
  runs_short([&] {
    threads_.reserve(static_cast<std::size_t>(threads));
    for (int i = 1; i < threads; ++i)
      threads_.push_back(start_thread("tessera-copy", [this] { serve(); }, settle));
  });
}

Crew::~Crew() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Crew::share(Range whole, Index grain, FunctionRef<void(Range)> work) {
  if (whole.count <= grain) {
    work(whole);
    return;
  }
  Job job{whole, grain, work};
  std::unique_lock lock(mutex_);
  link_to(nullptr) = &job;
  wake_.notify_all();
  while (job.left.count > 0) run_piece(job, lock);
  done_.wait(lock, [&] { return job.running == 0; });
}

void Crew::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return stopping_ || jobs_ != nullptr; });
    if (stopping_) return;
    run_piece(*jobs_, lock);
  }
}

Crew::Job*& Crew::link_to(const Job* job) {
  Job** link = &jobs_;
  while (*link != job) link = &(*link)->next;
  return *link;
}

void Crew::run_piece(Job& job, std::unique_lock<std::mutex>& lock) {
  const Range piece{job.left.first, std::min(job.grain, job.left.count)};
  job.left = {piece.end(), job.left.count - piece.count};
  if (job.left.count == 0) link_to(&job) = job.next;
  ++job.running;
  lock.unlock();
  job.work(piece);
  lock.lock();
  if (--job.running == 0 && job.left.count == 0) done_.notify_all();
}

}  // namespace tessera
