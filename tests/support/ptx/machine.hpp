// What a launch works on: memory that remembers who touched it, and warps.
#pragma once

#include <cstdlib>

#include "code.hpp"

namespace ptx {

// Who touched a unit of memory, and in which epoch. Each barrier and each block begins an epoch.
using Stamp = std::uint32_t;
constexpr int thread_bits = 11;
constexpr int several_threads = 1024;
constexpr int atomically = 1025;
constexpr Stamp copy_under_way = ~Stamp{0};

struct History {
  Stamp write;
  Stamp read;
};

// A variable or an allocation. Regions lie far apart, so that no stray access meets another one.
struct Region {
  std::string name;
  Space space = Space::parameter;
  Bits start = 0;
  std::size_t bytes = 0;
  std::byte* data = nullptr;
  std::vector<std::byte> own;  // unless it is the caller's; in local memory, thread after thread
  int unit_shift = 0;
  std::unique_ptr<History[], decltype(&std::free)> history{nullptr, &std::free};
};

// Where the region of a number starts. It is no better aligned than it was declared.
inline Bits start_of(std::size_t region, Space space, std::size_t alignment) {
  const int shift = space == Space::global ? 40 : 20;
  return ((region + 1) << shift) + (Bits{1} << (shift - 2)) + alignment;
}

enum class Access : std::uint8_t { read, write, atomic };

struct Place {
  std::byte* data;
  History* history;  // null where threads share nothing
  std::size_t units;
};

class Memory {
 public:
  Memory(const Kernel& kernel, const std::vector<Argument>& arguments, std::size_t threads);

  void begin_block();
  void begin_epoch();
  [[nodiscard]] Stamp stamp(int thread) const { return epoch_ << thread_bits | thread; }

  // Checks an access and notes it.
  Place touch(Access access, Space space, Bits address, std::size_t bytes, std::size_t alignment,
              int thread);

 private:
  Region& add(const Code& code, const Variable& variable, std::size_t threads);
  [[nodiscard]] bool is_unordered(Stamp earlier, Stamp now) const;
  [[noreturn]] void report_race(const Region& region, Bits offset, Access access, Stamp earlier,
                                bool was_write, int thread) const;

  std::vector<Region> regions_;
  Stamp epoch_ = 0;
  Stamp block_epoch_ = 0;  // the first of this block
};

struct Copy {
  Place to;
  int lane;
  Bits group;
};

struct Warp {
  Memory& memory;
  MultiplyAdds& multiply_adds;
  int first_thread;
  Mask threads;
  Row* registers;
  std::vector<Copy> copies{};  // that are under way
  Row committed_groups{};

  Row& operator[](Slot slot) const { return registers[slot]; }

  void set(Slot slot, const Row& values, Mask mask) const {
    if (mask == all_lanes) {
      registers[slot] = values;
    } else {
      for_lanes(mask, [&](int lane) { registers[slot][lane] = values[lane]; });
    }
  }
};

}  // namespace ptx
