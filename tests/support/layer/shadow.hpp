// The host's stand-in for an SVM allocation: pages that can be touched only where it is mapped.
#pragma once

#include <cstddef>
#include <vector>

namespace layer {

// Says which rule of coarse-grained SVM was broken, and ends the process with status 70.
[[noreturn]] void violation(const char* what);

// A CPU driver's kernels share the real pages with the host, so those cannot be protected.
class Shadow {
 public:
  enum class Access { read, write, overwrite };

  Shadow(void* real, std::size_t size);
  Shadow(const Shadow&) = delete;
  Shadow& operator=(const Shadow&) = delete;
  ~Shadow();

  // Whether an address belongs, or ever belonged, to a shadow. Addresses are not used twice.
  static bool is_shadow(const void* address);

  [[nodiscard]] char* base() const { return base_; }
  [[nodiscard]] bool holds(const void* address, std::size_t size = 1) const;
  [[nodiscard]] char* real(const void* address) const;
  [[nodiscard]] bool is_mapped() const { return !regions_.empty(); }

  // Call these while the driver has the real region mapped.
  void map(void* address, std::size_t size, Access access);
  void unmap(void* address);

 private:
  struct Region {
    char* start;
    std::size_t size;
    bool writable;
  };
  void protect() const;

  char* real_;
  std::size_t size_;
  char* base_;
  std::vector<Region> regions_;
};

}  // namespace layer
