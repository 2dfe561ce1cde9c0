// Handles that can be checked. Each is a number that is never used again, not an address, so one
// that has been destroyed is known as such.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "core/error.hpp"
#include "core/matrix.hpp"
#include "sys/process.hpp"

namespace tessera {

template <class Handle, class Object>
class Handles {
 public:
  static Handle* make(std::shared_ptr<Object> object) {
    // Far from the small numbers that a wrong pointer tends to be.
    const std::uintptr_t number = (fresh_identity() + (1U << 24)) * alignof(std::max_align_t);
    const std::lock_guard lock(handles_mutex());
    table().emplace(number, std::move(object));
    return reinterpret_cast<Handle*>(number);  // NOLINT(performance-no-int-to-ptr)
  }

  static std::shared_ptr<Object> find(const Handle* handle, const char* name) {
    const std::lock_guard lock(handles_mutex());
    return entry(handle, name)->second;
  }

  // Null is allowed. The object ends outside the lock.
  static void destroy(const Handle* handle, const char* name) {
    if (handle == nullptr) return;
    std::shared_ptr<Object> object;
    const std::lock_guard lock(handles_mutex());
    object = std::move(table().extract(entry(handle, name)).mapped());
  }

 private:
  using Table = std::unordered_map<std::uintptr_t, std::shared_ptr<Object>>;

  // Never destroyed, since handles may outlive static destructors.
  static Table& table() {
    static auto* const made = new Table();
    return *made;
  }

  static typename Table::iterator entry(const Handle* handle, const char* name) {
    if (handle == nullptr) throw Failure(Fault::argument, "{} is a null pointer", name);
    const auto found = table().find(reinterpret_cast<std::uintptr_t>(handle));
    if (found == table().end())
      throw Failure(Fault::argument, "{} has been destroyed, or is not such a handle", name);
    return found;
  }
};

}  // namespace tessera
