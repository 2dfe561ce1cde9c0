#include "shadow.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstring>

namespace layer {
namespace {

constexpr std::size_t arena_size = std::size_t{1} << 38;
const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
struct sigaction earlier_handler;

// All shadows come from one reservation, so that the fault handler knows them without a lock.
char* arena() {
  static void* const start =
      mmap(nullptr, arena_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) violation("the layer could not reserve its address space");
  return static_cast<char*>(start);
}

char* reserve(std::size_t size) {
  static std::atomic<std::size_t> used;
  const std::size_t with_guard = (size / page + 2) * page;
  const std::size_t offset = used.fetch_add(with_guard);
  if (offset + with_guard > arena_size) violation("the layer ran out of address space");
  return arena() + offset;
}

void on_fault(int signal, siginfo_t* info, void*) {
  if (Shadow::is_shadow(info->si_addr)) violation("the host touched SVM that it has not mapped");
  sigaction(signal, &earlier_handler, nullptr);  // The fault comes again, and goes there.
}

// Done again for each allocation, since doctest and LLVM replace handlers as they go.
void catch_faults() {
  struct sigaction ours = {};
  struct sigaction found = {};
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &ours, &found);
  if (found.sa_sigaction != on_fault) earlier_handler = found;
}

void set_protection(char* start, std::size_t size, int protection) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(start) % page;
  if (mprotect(start - lead, size + lead, protection) != 0) violation("mprotect failed");
}

}  // namespace

void violation(const char* what) {
  for (const char* text : {"strict SVM: ", what, "\n"}) {
    if (write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
  }
  _exit(70);
}

Shadow::Shadow(void* real, std::size_t size)
    : real_(static_cast<char*>(real)), size_(size), base_(reserve(size)) {
  std::memset(real, 0xff, size);  // NaN in every type, so that reading before writing shows.
  catch_faults();
}

Shadow::~Shadow() {
  set_protection(base_, size_, PROT_NONE);
  madvise(base_, size_, MADV_DONTNEED);
}

bool Shadow::is_shadow(const void* address) {
  return address >= arena() && address < arena() + arena_size;
}

bool Shadow::holds(const void* address, std::size_t size) const {
  return address >= base_ && static_cast<const char*>(address) + size <= base_ + size_;
}

char* Shadow::real(const void* address) const {
  return real_ + (static_cast<const char*>(address) - base_);
}

void Shadow::map(void* address, std::size_t size, Access access) {
  const Region added{static_cast<char*>(address), size, access != Access::read};
  for (const Region& region : regions_) {
    const bool overlaps =
        added.start < region.start + region.size && region.start < added.start + added.size;
    if (overlaps && (added.writable || region.writable)) {
      violation("a region that is mapped for writing overlaps another mapped one");
    }
  }
  set_protection(added.start, size, PROT_READ | PROT_WRITE);
  if (access == Access::overwrite) {
    std::memset(address, 0xff, size);
  } else {
    std::memcpy(address, real(address), size);
  }
  regions_.push_back(added);
  protect();
}

void Shadow::unmap(void* address) {
  const auto region = std::ranges::find(regions_, address, &Region::start);
  if (region == regions_.end()) violation("SVM was unmapped at an address that is not mapped");
  if (region->writable) std::memcpy(real(address), address, region->size);
  regions_.erase(region);
  protect();
}

// Page by page, so that no region loses its access even for a moment: other threads may be in it.
void Shadow::protect() const {
  std::vector<int> wanted((size_ + page - 1) / page, PROT_NONE);
  for (const Region& region : regions_) {
    const auto offset = static_cast<std::size_t>(region.start - base_);
    for (std::size_t index = offset / page; index * page < offset + region.size; ++index) {
      wanted[index] |= region.writable ? PROT_READ | PROT_WRITE : PROT_READ;
    }
  }
  for (auto run = wanted.begin(); run != wanted.end();) {
    const auto end = std::find_if(run, wanted.end(), [&](int other) { return other != *run; });
    set_protection(base_ + (run - wanted.begin()) * page, (end - run) * page, *run);
    run = end;
  }
}

}  // namespace layer
