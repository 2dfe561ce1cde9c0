// Wall time in seconds.
#pragma once

#include <chrono>

namespace tessera {

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace tessera
