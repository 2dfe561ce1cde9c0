// The library that does the host's part of one call, as the calling thread found it.
#pragma once

#include "common/integer_width.hpp"

namespace tessera {

namespace host {
struct Blas;
}

// A GPU that is less than this many times as fast as the host needs few copies for its large
// products, and the host's share is worth the fight for cores. The same holds the other way round.
inline constexpr double far_faster = 3;

struct HostBlas {
  const host::Blas* library = nullptr;
  int threads = 1;
  bool starves_gpus = false;  // its threads leave too few cores for their copies
};

}  // namespace tessera
