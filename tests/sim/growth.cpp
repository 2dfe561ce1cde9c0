// Planning and bookkeeping as products grow, measured in allocations so that no clock is involved.
#include <doctest/doctest.h>
#include <malloc.h>

#include <cstdlib>
#include <new>

#include "machine.hpp"

using namespace tessera;
using namespace tessera::sim;

namespace {

// The simulator has one thread.
struct {
  double allocations = 0;
  double live_bytes = 0;
  double peak_bytes = 0;
} heap;

struct Effort {
  double tasks;
  double allocations;
  double peak_bytes;
};

Effort cost_of(Index edge) {
  const std::vector<DeviceModel> devices =
      machine_of(std::array{Gpu{1e13, 8e9}, Gpu{2e12, 4e9}, Gpu{2e11, 1e9}});
  const auto before = heap;
  heap.peak_bytes = heap.live_bytes;
  const Result result = simulate(devices, shape(edge, edge, edge), 2048);
  return {static_cast<double>(result.tasks), heap.allocations - before.allocations,
          heap.peak_bytes - before.live_bytes};
}

}  // namespace

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  void* memory = std::malloc(size);
  ++heap.allocations;
  heap.live_bytes += static_cast<double>(malloc_usable_size(memory));
  heap.peak_bytes = std::max(heap.peak_bytes, heap.live_bytes);
  return memory;
}

void* operator new(std::size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  heap.live_bytes -= static_cast<double>(malloc_usable_size(memory));
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

TEST_CASE("work grows no faster than the tasks, and memory no faster than the tiles") {
  const Effort small = cost_of(32768);
  const Effort large = cost_of(Index{3} * 32768);
  const double more_tasks = large.tasks / small.tasks;
  REQUIRE(more_tasks > 20);
  REQUIRE(small.allocations > small.tasks);
  CHECK(large.allocations <= more_tasks * small.allocations);
  CHECK(large.peak_bytes <= 9 * small.peak_bytes);
}
