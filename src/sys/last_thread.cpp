#include "sys/last_thread.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "sys/files.hpp"

namespace tessera {
namespace {

// Drivers rename their threads and change their signal masks. So the mark is an explicit choice of
// the usual policy for memory errors, "kill late": it changes nothing, is inherited, and shows
// among a thread's flags as PF_MCE_PROCESS without PF_MCE_EARLY.
constexpr unsigned long policy_is_chosen = 0x80;
constexpr unsigned long policy_is_early = 0x8000000;

int memory_error_policy() { return prctl(PR_MCE_KILL_GET, 0UL, 0UL, 0UL, 0UL); }

void set_memory_error_policy(long policy) {
  prctl(PR_MCE_KILL, long{PR_MCE_KILL_SET}, policy, 0UL, 0UL);
}

struct ThreadStatus {
  bool has_ended = false;
  bool has_own_name = false;
  bool has_mark = false;
  long threads_in_process = 0;
};

// Throws if the thread is gone. The fields are those of proc(5).
ThreadStatus thread_status(const std::filesystem::path& folder) {
  std::string line;
  std::getline(std::ifstream(folder / "stat"), line, '\0');
  std::istringstream rest(line.substr(line.rfind(')')));
  const std::vector<std::string> fields{std::istream_iterator<std::string>(rest), {}};
  const auto field = [&](std::size_t number) { return fields.at(number - 2); };
  return {field(3) == "Z", line.substr(line.find('(')).starts_with("(tessera-"),
          (std::stoul(field(9)) & (policy_is_chosen | policy_is_early)) == policy_is_chosen,
          std::stol(field(20))};
}

// This takes no file descriptor from under the running program.
bool main_thread_has_ended() {
  char first = 0;
  return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT;
}

bool only_own_threads_are_left() {
  try {
    const ThreadStatus main = thread_status("/proc/self");
    long count = 0;
    for (const std::string& name : names_in("/proc/self/task")) {
      const ThreadStatus thread = thread_status("/proc/self/task/" + name);
      if (!thread.has_ended && !thread.has_own_name && !(thread.has_mark && !main.has_mark))
        return false;
      ++count;
    }
    // One that was started meanwhile is not in the list.
    return main.has_ended && count == thread_status("/proc/self").threads_in_process;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void mark_as_own_thread(const char* name) {
  prctl(PR_SET_NAME, name);
  set_memory_error_policy(PR_MCE_KILL_LATE);
}

bool is_own_thread() { return memory_error_policy() == PR_MCE_KILL_LATE; }

PosingAsOwnThread::PosingAsOwnThread() : policy_(memory_error_policy()) {
  set_memory_error_policy(PR_MCE_KILL_LATE);
}

PosingAsOwnThread::~PosingAsOwnThread() { set_memory_error_policy(policy_); }

struct LastThreadWatch::Watcher {
  Watcher* parents = nullptr;
  pid_t process = getpid();
  std::mutex mutex;
  std::condition_variable wake;
  int users = 0;
  std::thread thread;

  // Never destroyed. A forked child makes its own.
  static Watcher& of_this_process() {
    static std::atomic<Watcher*> latest{nullptr};
    Watcher* known = latest;
    if (known != nullptr && known->process == getpid()) return *known;
    auto made = std::make_unique<Watcher>();
    made->parents = known;
    return latest.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

  void watch() {
    using namespace std::chrono_literals;
    mark_as_own_thread("tessera-exit");
    std::unique_lock lock(mutex);
    const auto is_dismissed = [&] { return thread.get_id() != std::this_thread::get_id(); };
    while (!wake.wait_for(lock, 500ms, is_dismissed)) {
      if (!main_thread_has_ended() || !only_own_threads_are_left()) continue;
      ++users;  // An exit handler may end the other threads, and the last would wait for this one.
      lock.unlock();
      std::exit(EXIT_SUCCESS);
    }
  }
};

LastThreadWatch::LastThreadWatch() noexcept {
  try {
    Watcher& watcher = Watcher::of_this_process();
    const std::lock_guard lock(watcher.mutex);
    if (watcher.users == 0) watcher.thread = std::thread([&watcher] { watcher.watch(); });
    ++watcher.users;
    watcher_ = &watcher;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next one tries again.
  }
}

LastThreadWatch::~LastThreadWatch() {
  if (watcher_ == nullptr) return;
  std::unique_lock lock(watcher_->mutex);
  if (--watcher_->users > 0) return;
  std::thread thread = std::move(watcher_->thread);
  lock.unlock();
  watcher_->wake.notify_all();
  thread.join();
}

}  // namespace tessera
