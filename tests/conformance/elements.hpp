// The six element types as numbers in memory, written without the library's conversions.
#pragma once

#include <tessera/tessera.h>

#include <cmath>
#include <complex>
#include <cstdint>

namespace conformance {

using Complex = std::complex<double>;

// `digits` and the exponents mean what they do in std::numeric_limits.
struct Format {
  const char* name;
  char letter;  // in the names of the BLAS
  std::int64_t size;
  int digits, min_exponent, max_exponent;
  tessera_type real;  // of its parts, or of its sums
};

const Format& format_of(tessera_type type);

inline std::int64_t size_of(tessera_type type) { return format_of(type).size; }
inline bool is_complex(tessera_type type) { return type == TESSERA_C64 || type == TESSERA_C128; }
inline bool is_narrow(tessera_type type) { return type == TESSERA_F16 || type == TESSERA_BF16; }
// The type of alpha, beta and the biases.
inline tessera_type scalar_type(tessera_type type) { return is_narrow(type) ? TESSERA_F32 : type; }
inline double unit_roundoff(tessera_type type) { return std::ldexp(1, -format_of(type).digits); }

Complex load_element(tessera_type type, const void* array, std::int64_t index = 0);
// Rounds to the nearest, ties to even. A real type drops the imaginary part.
void store_element(tessera_type type, void* array, std::int64_t index, Complex value);

// Equal, or both NaN.
inline bool same(double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); }
inline bool is_finite(Complex x) { return std::isfinite(x.real()) && std::isfinite(x.imag()); }

}  // namespace conformance
