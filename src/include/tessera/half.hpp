// The 16-bit element types of Tessera's C++ interface (C++17). tessera.hpp includes it.
#ifndef TESSERA_HALF_HPP
#define TESSERA_HALF_HPP

#include <cstdint>
#include <cstring>

namespace tessera {
inline namespace v1 {

namespace detail {

template <class To, class From>
To same_bits(From from) noexcept {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// value / 2^shift, to the nearest, ties to even.
constexpr std::uint32_t shift_rounding(std::uint32_t value, std::uint32_t shift) noexcept {
  return (value + (1U << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

}  // namespace detail

// IEEE binary16, for storage only. A float is rounded to the nearest, ties to even.
struct Half {
  Half() = default;
  explicit Half(float value) noexcept {
    const auto wide = detail::same_bits<std::uint32_t>(value);
    const std::uint32_t size = wide & 0x7fffffff;
    std::uint32_t narrow = 0;
    if (size >= 0x47800000) {  // 2^16
      narrow = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (size >= 0x38800000) {  // 2^-14, the least normal number
      narrow = detail::shift_rounding(size - 0x38000000, 13);
    } else if (size >= 0x33000000) {  // 2^-25, half the least subnormal one
      narrow = detail::shift_rounding((size & 0x7fffff) | 0x800000, 126 - (size >> 23));
    }
    bits = static_cast<std::uint16_t>((wide >> 16 & 0x8000) | narrow);
  }
  explicit operator float() const noexcept {
    const std::uint32_t size = bits & 0x7fffU;
    const std::uint32_t rebias = size >= 0x7c00 ? 0x70000000 : 0x38000000;
    const float value = size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                                     : detail::same_bits<float>((size << 13) + rebias);
    return bits == size ? value : -value;
  }

  std::uint16_t bits;
};

// The upper half of a float, for storage only. It rounds as Half does.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) noexcept {
    const auto wide = detail::same_bits<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits =
        static_cast<std::uint16_t>(is_nan ? wide >> 16 | 0x40 : detail::shift_rounding(wide, 16));
  }
  explicit operator float() const noexcept {
    return detail::same_bits<float>(std::uint32_t{bits} << 16);
  }

  std::uint16_t bits;
};

}  // namespace v1
}  // namespace tessera

#endif
