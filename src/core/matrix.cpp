#include "core/matrix.hpp"

#include <atomic>

namespace tessera {

std::uint64_t fresh_identity() {
  static std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Matrix Matrix::borrow(const void* data, Type type, Index rows, Index columns,
                      Index leading_dimension) {
  return {.data = static_cast<std::byte*>(const_cast<void*>(data)),
          .type = type,
          .region = {fresh_identity(), {0, rows}, {0, columns}},
          .leading_dimension = leading_dimension};
}

}  // namespace tessera
