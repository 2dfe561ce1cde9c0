#include "backends/host/blas_forks.hpp"

#include <pthread.h>

#include <atomic>

#include "common/fork_hold.hpp"
#include "sys/process.hpp"
#include "sys/threads.hpp"

namespace tessera::host {
namespace {

// In seconds. The call may need the dynamic linker, which a constructor that forks has locked.
constexpr int longest_call = 600;

std::atomic<int> calls_under_way{0};
std::atomic<int> forks_under_way{0};
// Another handler of the fork is waiting for a result, so calls go on beside it.
std::atomic<bool> fork_is_stuck{false};
thread_local bool is_in_call = false;

void await_calls() {
  if (forks_under_way++ == 0) fork_is_stuck = false;
  // A program's handler of crashes may fork within a call.
  const int own = is_library_thread() && is_in_call ? 1 : 0;
  eventually([own] { return calls_under_way <= own; }, longest_call);
}

void forget_calls() {
  calls_under_way = 0;
  forks_under_way = 0;
}

}  // namespace

void precede_blas_at_forks() {
  watch_forks();  // Its handlers must come later, since they take locks.
  pthread_atfork(await_calls, [] { --forks_under_way; }, forget_calls);
}

BlasCallScope::BlasCallScope() : counted_(is_library_thread()) {
  if (!counted_) return;
  for (++calls_under_way; forks_under_way > 0 && !fork_is_stuck; ++calls_under_way) {
    const bool fork_may_go_on = --calls_under_way == 0;
    const bool has_ended = eventually([] { return forks_under_way == 0 || fork_is_stuck; });
    if (!has_ended && fork_may_go_on) fork_is_stuck = true;
  }
  is_in_call = true;
}

BlasCallScope::~BlasCallScope() {
  if (!counted_) return;
  is_in_call = false;
  --calls_under_way;
}

}  // namespace tessera::host
