// How the drop-in library and the Python package tell libtessera which BLAS is the program's. Like
// private.h, this header is not installed, and any release may change it.
#ifndef TESSERA_PRIVATE_BLAS_H
#define TESSERA_PRIVATE_BLAS_H

#include <tessera/tessera.h>

#include <array>
#include <bit>
#include <cstdint>

extern "C" {

// From now on, the host's part of this thread's calls goes to the BLAS in the library that holds
// this address. Null, or a library that is no whole BLAS, leaves it to the process's.
TESSERA_API void tessera_private_use_blas(const void* address);

// Makes the BLAS that a loaded library calls the process's, if it has one.
TESSERA_API void tessera_private_share_blas(const char* file);

// Has the engine find its host BLAS, which it loads if the program has none.
TESSERA_API void tessera_private_load_blas(tessera_engine* engine);
}

namespace tessera {

// So a small 64-bit integer in memory is the same to a library that reads 32 bits of it.
static_assert(std::endian::native == std::endian::little);

// Proves the width of a BLAS's integers with a length that is 2 in 32 bits and negative in 64. No
// library takes the latter for an error: it finds no largest element.
inline bool takes_wide_integers(void* idamax, bool cblas) {
  const std::int64_t length = 2 - (std::int64_t{1} << 32);
  const std::int64_t step = 1;
  const std::array<double, 2> x{1, 2};
  using Cblas = int (*)(std::int64_t, const double*, std::int64_t);
  using Fortran = int (*)(const std::int64_t*, const double*, const std::int64_t*);
  return (cblas ? reinterpret_cast<Cblas>(idamax)(length, x.data(), step)
                : reinterpret_cast<Fortran>(idamax)(&length, x.data(), &step)) <= 0;
}

}  // namespace tessera

#endif
