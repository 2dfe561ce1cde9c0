#include "sys/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "common/cgroups.hpp"
#include "common/fork_hold.hpp"
#include "core/error.hpp"

namespace tessera {
namespace {

constexpr Index huge_page = Index{2} << 20;

// Advice for the whole pages that lie inside the memory.
void advise(void* memory, Index bytes, Index page, int advice) {
  const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(memory));
  const Index skipped = round_up(address, page) - address;
  const Index length = (bytes - skipped) / page * page;
  if (length <= 0) return;
  madvise(static_cast<std::byte*>(memory) + skipped, static_cast<std::size_t>(length), advice);
}

constexpr Index alignment = 4096;

std::size_t whole_pages(Index bytes) {
  return static_cast<std::size_t>(round_up(std::max<Index>(bytes, 1), alignment));
}

// From the allocation's first page boundary on.
HostMemory own(void* allocation, Index bytes) {
  if (allocation == nullptr)
    throw Failure(Fault::host_memory, "the host has no memory for {} bytes", bytes);
  const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(allocation));
  const Index offset = round_up(address, alignment) - address;
  HostMemory memory(static_cast<std::byte*>(allocation) + offset, {bytes, offset});
  prefer_huge_pages(memory.get(), bytes);
  return memory;
}

}  // namespace

void FreeMemory::operator()(std::byte* memory) const {
  discard_pages(memory, bytes);
  std::free(memory - offset);
}

HostMemory allocate_host(Index bytes) {
  return own(std::aligned_alloc(alignment, whole_pages(bytes)), bytes);
}

HostMemory allocate_zeros(Index bytes) {
  return own(std::calloc(whole_pages(bytes) + alignment, 1), bytes);
}

void prefer_huge_pages(void* memory, Index bytes) {
  advise(memory, bytes, huge_page, MADV_HUGEPAGE);
}

void discard_pages(void* memory, Index bytes) {
  advise(memory, bytes, sysconf(_SC_PAGESIZE), MADV_DONTNEED);
}

Index physical_memory() {
  const ForkHold hold;
  static const Index bytes = [] {
    Index least = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    for (const MemoryGroup& group : limiting_groups()) {
      if (group.limit > 0 && std::cmp_less(group.limit, least))
        least = static_cast<Index>(group.limit);
    }
    return least;
  }();
  return bytes;
}

}  // namespace tessera
