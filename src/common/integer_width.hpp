// The width of a BLAS's integers, for libtessera and the front ends that call a BLAS themselves.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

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
