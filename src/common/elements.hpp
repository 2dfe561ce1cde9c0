// Single elements in their C++ types.
#pragma once

#include <tessera/half.hpp>

#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <type_traits>

namespace tessera {

template <class T>
inline constexpr bool is_complex_v =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

template <class T>
inline constexpr bool is_half_v = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

// The type in which sums of T are kept.
template <class T>
using Sum = std::conditional_t<is_half_v<T>, float, T>;

template <class T>
Sum<T> widen(T value) {
  return static_cast<Sum<T>>(value);
}

// Rounds to the nearest, ties to even.
template <class T>
T narrow(Sum<T> value) {
  return T(value);
}

// Rounds to an odd last bit, after which a rounding to fewer bits is as if it were the only one.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const std::uint32_t too_far = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - too_far) | 1);
}
inline float round_to_odd(float value) { return value; }

template <class T>
T conjugate(T value) {
  if constexpr (!std::is_arithmetic_v<T>) return std::conj(value);
  return value;
}

}  // namespace tessera
