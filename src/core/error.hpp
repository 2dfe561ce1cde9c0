// The one exception type that Tessera throws on purpose.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <utility>

namespace tessera {

enum class Fault : std::uint8_t { argument, setting, memory, device, io, internal };

class Failure : public std::runtime_error {
 public:
  template <class... Args>
  Failure(Fault fault, fmt::format_string<Args...> format, Args&&... args)
      : runtime_error(fmt::format(format, std::forward<Args>(args)...)), fault_(fault) {}

  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace tessera
