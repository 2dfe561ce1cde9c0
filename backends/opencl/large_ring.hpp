// A ring in local memory beyond the 48 KiB that NVIDIA's driver gives a kernel.
//
// The assembler takes a larger array only for a target that names one architecture, such as sm_90a,
// and no build option chooses that. But the driver's binaries are PTX text. So gemm.cl is built
// with a small array, and its binary is loaded again with another target and the true size.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "core/error.hpp"

namespace tessera::opencl {

inline constexpr std::string_view large_ring_option = "-DLARGE_RING=";

// The bytes that build options ask for; empty if they ask for no large ring.
inline std::string_view large_ring_bytes(std::string_view options) {
  const std::size_t at = options.find(large_ring_option);
  if (at == std::string_view::npos) return {};
  options.remove_prefix(at + large_ring_option.size());
  return options.substr(0, options.find(' '));
}

inline std::string with_large_ring(std::string ptx, std::string_view bytes) {
  const auto after = [&](std::string_view text) {
    const std::size_t at = ptx.find(text);
    if (at == std::string::npos)
      throw Failure(Fault::device, "its driver's binary is not PTX with '{}' in it", text);
    return at + text.size();
  };
  const auto number_end = [&](std::size_t first) {
    return std::min(ptx.find_first_not_of("0123456789", first), ptx.size());
  };
  const std::size_t size = after(".b8 large_ring[");
  ptx.replace(size, number_end(size) - size, bytes);
  const std::size_t target_end = number_end(after(".target sm_"));
  if (ptx[target_end] != 'a') ptx.insert(target_end, 1, 'a');
  return ptx;
}

}  // namespace tessera::opencl
