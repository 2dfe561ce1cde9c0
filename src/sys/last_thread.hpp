// A process ends with its last thread. The threads of Tessera and of its drivers must not count.
#pragma once

namespace tessera {

// Names this thread, and gives it a mark that the threads which it starts inherit.
void mark_as_own_thread(const char* name);
bool is_own_thread();

// While one lives, a thread of the program has the mark, for the threads that a driver starts on
// it.
class PosingAsOwnThread {
 public:
  PosingAsOwnThread();
  PosingAsOwnThread(const PosingAsOwnThread&) = delete;
  PosingAsOwnThread& operator=(const PosingAsOwnThread&) = delete;
  ~PosingAsOwnThread();

 private:
  int policy_;
};

// While one lives, the process exits once it has only marked threads, as it would without them
// after `pthread_exit` in `main`. To be made on a marked thread.
class LastThreadWatch {
 public:
  LastThreadWatch() noexcept;
  LastThreadWatch(const LastThreadWatch&) = delete;
  LastThreadWatch& operator=(const LastThreadWatch&) = delete;
  ~LastThreadWatch();

 private:
  struct Watcher;
  Watcher* watcher_ = nullptr;
};

}  // namespace tessera
