// nlohmann's JSON for what is read or written in the course of a call, when memory may be short.
//
// Its destructor allocates a std::vector of values, and a value that could not be allocated is left
// unfit to be destroyed. Either ends the process, so these types fall back on a reserve.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace tessera {

// Handed out from the front, and whole again once all has come back.
class JsonReserve {
 public:
  void* take(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    bytes += -bytes % alignof(std::max_align_t);
    if (bytes > memory_.size() - used_) throw std::bad_alloc();
    ++loans_;
    used_ += bytes;
    return memory_.data() + used_ - bytes;
  }
  // Returns whether it was the reserve's.
  bool give_back(const void* memory) {
    const std::less<const void*> before;
    if (before(memory, memory_.data()) || !before(memory, memory_.data() + memory_.size()))
      return false;
    const std::lock_guard lock(mutex_);
    if (--loans_ == 0) used_ = 0;
    return true;
  }

 private:
  std::mutex mutex_;
  std::size_t used_ = 0;
  std::size_t loans_ = 0;
  alignas(std::max_align_t) std::array<std::byte, 256 << 10> memory_{};
};
inline constinit JsonReserve json_reserve;

template <class T>
struct JsonAllocator {
  using value_type = T;

  JsonAllocator() = default;
  template <class Other>
  JsonAllocator(const JsonAllocator<Other>& /*other*/) {}  // NOLINT(google-explicit-constructor)

  T* allocate(std::size_t count) {
    void* memory = ::operator new(count * sizeof(T), std::nothrow);
    return static_cast<T*>(memory != nullptr ? memory : json_reserve.take(count * sizeof(T)));
  }
  void deallocate(T* memory, std::size_t /*count*/) {
    if (!json_reserve.give_back(memory)) ::operator delete(memory);
  }
  bool operator==(const JsonAllocator&) const = default;
};

template <template <class, class, class...> class Object>
using JsonWith = nlohmann::basic_json<Object, std::vector, std::string, bool, std::int64_t,
                                      std::uint64_t, double, JsonAllocator>;
// With their keys sorted, and in the order in which they were given.
using SortedJson = JsonWith<std::map>;
using OrderedJson = JsonWith<nlohmann::ordered_map>;

}  // namespace tessera

// The destructor's vector has the default allocator.
// NOLINTBEGIN(cert-dcl58-cpp): these are specialisations for types of our own.
template <>
struct std::allocator<tessera::SortedJson> : tessera::JsonAllocator<tessera::SortedJson> {
  using JsonAllocator::JsonAllocator;
};
template <>
struct std::allocator<tessera::OrderedJson> : tessera::JsonAllocator<tessera::OrderedJson> {
  using JsonAllocator::JsonAllocator;
};
// NOLINTEND(cert-dcl58-cpp)
