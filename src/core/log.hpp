// Messages on standard error, as far as the `log` setting asks for them.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>

namespace tessera {

enum class LogLevel : std::uint8_t { off, warn, info, debug };

struct Log {
  LogLevel level = LogLevel::warn;

  template <class... Args>
  void operator()(LogLevel needed, fmt::format_string<Args...> format, Args&&... args) const {
    if (level < needed) return;
    const std::string line = "tessera: " + fmt::format(format, std::forward<Args>(args)...) + '\n';
    (void)std::fputs(line.c_str(), stderr);
  }
};

}  // namespace tessera
