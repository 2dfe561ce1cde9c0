// The library that does the host's part of one call, as the calling thread found it.
#pragma once

namespace tessera {

namespace host {
struct Blas;
}

struct HostBlas {
  const host::Blas* library = nullptr;
  int threads = 1;
  bool starves_cards = false;  // its threads leave too few cores for their copies
};

}  // namespace tessera
