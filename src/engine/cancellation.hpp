// Tells a call that blocks whether it has been interrupted, or its engine's work cancelled since
// it began.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/error.hpp"
#include "engine/call_scope.hpp"

namespace tessera {

class Cancellation {
 public:
  explicit Cancellation(const std::atomic<std::uint64_t>& count)
      : count_(count), at_start_(count) {}

  [[nodiscard]] bool has_come() const { return count_ != at_start_ || interrupted_; }
  void check() const {
    if (has_come()) throw cancelled();
  }

 private:
  const std::atomic<std::uint64_t>& count_;
  std::uint64_t at_start_;
  const std::atomic<bool>& interrupted_ = CallScope::interrupted();
};

}  // namespace tessera
