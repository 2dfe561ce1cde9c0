#include "core/matrix.hpp"

#include <atomic>

namespace tessera {

std::uint64_t fresh_identity() {
  static std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Matrix Matrix::slice(Range range) const {
  if (items.count == 1) return *this;
  Matrix view = *this;
  view.items.count = range.count;
  if (items.pointers != nullptr) {
    view.items.pointers += range.first;
    view.data = static_cast<std::byte*>(const_cast<void*>(*view.items.pointers));
  } else if (data != nullptr) {
    view.data += range.first * items.stride * size_of(type);
  }
  // As if the items stood side by side, so that each slice has a region of its own.
  view.region.columns.first += range.first * region.columns.count;
  return view;
}

Matrix Matrix::borrow(const void* data, Type type, Index rows, Index columns,
                      Index leading_dimension) {
  return {.data = static_cast<std::byte*>(const_cast<void*>(data)),
          .type = type,
          .region = {fresh_identity(), {0, rows}, {0, columns}},
          .leading_dimension = leading_dimension};
}

}  // namespace tessera
