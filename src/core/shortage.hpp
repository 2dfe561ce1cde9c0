// Tells a host that lacks memory or threads from any other failure.
#pragma once

#include <new>
#include <system_error>

#include "core/error.hpp"

namespace tessera {

// Calls `work`, and returns whether it ended early for want of memory or a thread.
template <class Work>
bool runs_short(Work work) {
  try {
    work();
    return false;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (const std::system_error&) {
    return true;
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::memory && failure.fault() != Fault::host_memory) throw;
    return true;
  }
}

}  // namespace tessera
