#include "elements.hpp"

#include <algorithm>
#include <array>

namespace conformance {
namespace {

// In the order of the type codes.
constexpr std::array<Format, 6> formats{{
    {"f32", 's', 4, 24, -125, 128, TESSERA_F32},
    {"f64", 'd', 8, 53, -1021, 1024, TESSERA_F64},
    {"c64", 'c', 8, 24, -125, 128, TESSERA_F32},
    {"c128", 'z', 16, 53, -1021, 1024, TESSERA_F64},
    {"f16", 'h', 2, 11, -13, 16, TESSERA_F32},
    {"bf16", 'b', 2, 8, -125, 128, TESSERA_F32},
}};

// A 16-bit number without its sign is binade * steps + significand, where the significand counts
// units in the last place, and the subnormal numbers share the first binade.
int steps(const Format& format) { return 1 << (format.digits - 1); }
int infinity(const Format& format) { return 0x8000 - steps(format); }

double decode(const Format& format, std::uint16_t bits) {
  const int size = bits & 0x7fff;
  if (size > infinity(format)) return NAN;
  const int binade = std::max(size / steps(format) - 1, 0);
  const double value =
      size == infinity(format)
          ? INFINITY
          : std::ldexp(size - binade * steps(format), binade + format.min_exponent - format.digits);
  return size == bits ? value : -value;
}

std::uint16_t encode(const Format& format, double value) {
  if (std::isnan(value)) return 0x7fff;
  const double size = std::min(std::abs(value), std::ldexp(1, format.max_exponent));
  const int binade = size == 0 ? 0 : std::max(std::ilogb(size) + 1 - format.min_exponent, 0);
  const auto units = std::lrint(std::ldexp(size, format.digits - format.min_exponent - binade));
  return (std::signbit(value) ? 0x8000 : 0) + binade * steps(format) + units;
}

}  // namespace

const Format& format_of(tessera_type type) { return formats.at(type - TESSERA_F32); }

Complex load_element(tessera_type type, const void* array, std::int64_t index) {
  switch (type) {
    case TESSERA_F32:
      return static_cast<const float*>(array)[index];
    case TESSERA_F64:
      return static_cast<const double*>(array)[index];
    case TESSERA_C64:
      return static_cast<const std::complex<float>*>(array)[index];
    case TESSERA_C128:
      return static_cast<const Complex*>(array)[index];
    default:
      return decode(format_of(type), static_cast<const std::uint16_t*>(array)[index]);
  }
}

void store_element(tessera_type type, void* array, std::int64_t index, Complex value) {
  switch (type) {
    case TESSERA_F32:
      static_cast<float*>(array)[index] = static_cast<float>(value.real());
      break;
    case TESSERA_F64:
      static_cast<double*>(array)[index] = value.real();
      break;
    case TESSERA_C64:
      static_cast<std::complex<float>*>(array)[index] = std::complex<float>(value);
      break;
    case TESSERA_C128:
      static_cast<Complex*>(array)[index] = value;
      break;
    default:
      static_cast<std::uint16_t*>(array)[index] = encode(format_of(type), value.real());
  }
}

}  // namespace conformance
