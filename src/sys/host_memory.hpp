// Large allocations in the host's memory.
#pragma once

#include <cstddef>
#include <memory>

#include "core/matrix.hpp"

namespace tessera {

struct FreeMemory {
  Index bytes = 0;
  Index offset = 0;  // from the start of the allocation
  void operator()(std::byte* memory) const;
};
using HostMemory = std::unique_ptr<std::byte, FreeMemory>;

// Page-aligned, and not initialised.
HostMemory allocate_host(Index bytes);
// Likewise, but of zeros. Those of a large one take no time and no memory until they are touched.
HostMemory allocate_zeros(Index bytes);

// Asks for huge pages, which spare a kernel that sweeps many megabytes most of its TLB misses.
void prefer_huge_pages(void* memory, Index bytes);

// Returns the pages of memory that is about to be freed to the system, which `free` often does not.
void discard_pages(void* memory, Index bytes);

// That of the machine, or the limit of the container or job if that is less.
Index physical_memory();

}  // namespace tessera
