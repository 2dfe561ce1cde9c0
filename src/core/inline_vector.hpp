// A short list that takes no heap memory, for what the scheduler makes for every step.
#pragma once

#include <array>
#include <cstddef>

namespace tessera {

template <class T, std::size_t capacity>
class InlineVector {
 public:
  T& push_back(const T& value) { return values_.at(size_++) = value; }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const T* begin() const { return values_.data(); }
  [[nodiscard]] const T* end() const { return values_.data() + size_; }
  const T& operator[](std::size_t index) const { return values_[index]; }

 private:
  std::array<T, capacity> values_{};
  std::size_t size_ = 0;
};

}  // namespace tessera
