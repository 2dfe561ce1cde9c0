#include "core/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "core/error.hpp"

namespace tessera {
namespace {

constexpr Index huge_page = Index{2} << 20;

}  // namespace

HostMemory allocate_host(Index bytes) {
  constexpr Index page = 4096;
  const auto size = static_cast<std::size_t>(round_up(std::max<Index>(bytes, 1), page));
  HostMemory memory(static_cast<std::byte*>(std::aligned_alloc(page, size)));
  if (!memory) throw Failure(Fault::memory, "the host has no memory for {} bytes", bytes);
  prefer_huge_pages(memory.get(), bytes);
  return memory;
}

void prefer_huge_pages(void* memory, Index bytes) {
  const auto past_boundary =
      static_cast<Index>(reinterpret_cast<std::uintptr_t>(memory) % huge_page);
  const Index skipped = (huge_page - past_boundary) % huge_page;
  const Index length = (bytes - skipped) / huge_page * huge_page;
  if (length <= 0) return;
  madvise(static_cast<std::byte*>(memory) + skipped, static_cast<std::size_t>(length),
          MADV_HUGEPAGE);
}

Index physical_memory() { return Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

}  // namespace tessera
