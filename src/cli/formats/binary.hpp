// What the binary formats share: little-endian lengths, and shapes given as a list of extents.
#pragma once

#include <fmt/core.h>

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "dense.hpp"
#include "source.hpp"
#include "terminal/text.hpp"

namespace tessera::cli::formats {

inline constexpr bool big_endian_host = std::endian::native == std::endian::big;

inline std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) {
    value = value << 8 | static_cast<unsigned char>(bytes[i]);
  }
  return value;
}

inline std::string to_little_endian(std::uint64_t value, std::size_t size) {
  std::string bytes;
  for (; bytes.size() < size; value >>= 8) bytes += static_cast<char>(value & 0xff);
  return bytes;
}

// Refuses all but matrices and vectors. `what` is the array's name in the message.
inline Shape shape_of(const std::vector<std::int64_t>& extents, const Source& source,
                      std::string_view what) {
  if (extents.size() == 1) return {extents[0], 1, 1};
  if (extents.size() == 2) return {extents[0], extents[1], 2};
  if (extents.empty()) {
    source.fail(
        fmt::format("{} is a single number (0-D), not a matrix; reshape it to (1, 1)", what));
  }
  source.fail(
      fmt::format("{} is {}-D, of shape ({}), not a matrix; reshape it to 2-D or save a slice",
                  what, extents.size(), extents.size() > 8 ? "..." : listed(extents)));
}

}  // namespace tessera::cli::formats
