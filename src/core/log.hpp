// Messages on standard error, as far as the `log` setting asks for them.
#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <new>
#include <string>

namespace tessera {

enum class LogLevel : std::uint8_t { off, warn, info, debug };

struct Log {
  LogLevel level = LogLevel::warn;

  template <class... Args>
  void operator()(LogLevel needed, fmt::format_string<Args...> format, Args&&... args) const {
    if (level < needed) return;
    // Without allocating, since it may have to tell of a lack of memory.
    std::array<char, 512> start{};
    const auto arguments = fmt::make_format_args(args...);
    const std::size_t size =
        fmt::vformat_to_n(start.data(), start.size() - 1, format, arguments).size;
    std::string whole;
    try {
      if (size >= start.size()) whole = fmt::vformat(format, arguments);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its start has to do.
    }
    (void)std::fprintf(stderr, "tessera: %s\n", whole.empty() ? start.data() : whole.c_str());
  }
};

}  // namespace tessera
