#include "api/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

namespace tessera {
namespace {

std::atomic<bool> started{false};
std::atomic<bool> lost{false};

// Neither is ever destroyed, since engines may outlive static destructors.
std::mutex actions_mutex;
std::vector<const ExitAction*>* actions = nullptr;

void run_actions() {
  const std::lock_guard lock(actions_mutex);
  for (const ExitAction* action : *actions) {
    if (action->in_own_process()) (*action)();
  }
}

void install_handlers() {
  static std::once_flag once;
  std::call_once(once, [] {
    actions = new std::vector<const ExitAction*>();
    (void)std::atexit(run_actions);
    pthread_atfork([] { actions_mutex.lock(); }, [] { actions_mutex.unlock(); },
                   [] {
                     actions_mutex.unlock();
                     lost = started.load();
                   });
  });
}

}  // namespace

void note_machinery_started() {
  install_handlers();
  started = true;
}

bool machinery_is_lost() { return lost.load(std::memory_order_relaxed); }

ExitAction::ExitAction(std::function<void()> action)
    : action_(std::move(action)), process_(getpid()) {
  install_handlers();
  const std::lock_guard lock(actions_mutex);
  actions->push_back(this);
}

ExitAction::~ExitAction() {
  const std::lock_guard lock(actions_mutex);
  std::erase(*actions, this);
}

bool ExitAction::in_own_process() const { return process_ == getpid(); }

}  // namespace tessera
