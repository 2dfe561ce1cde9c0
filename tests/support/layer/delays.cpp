// Holds commands back without holding up the caller: late transfers, a slow link, slow kernels, and
// queues that hang.
#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <map>
#include <thread>

#include "aim.hpp"
#include "layer.hpp"
#include "stages.hpp"

namespace layer {
namespace {

using Clock = std::chrono::steady_clock;

cl_icd_dispatch below;
double transfer_seconds = 0;
std::atomic<double> kernel_seconds = 0;
double hang_seconds = 0;
double bandwidth = 0;

struct State {
  Trigger hangs;
  std::mutex mutex;
  std::condition_variable released;
  int releases = 0;
  int hanging = 0;
  std::map<cl_command_queue, Clock::time_point> busy_until;
  std::map<const void*, size_t> mapped_for_writing;
};

Clock::duration duration_of(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

// Holds back what an in-order queue gets next, until `wait` returns.
template <class Wait>
void hold(cl_command_queue queue, Wait wait) {
  cl_context context = nullptr;
  below.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
  cl_event gate = below.clCreateUserEvent(context, nullptr);
  below.clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr);
  std::thread([gate, wait] {
    wait();
    below.clSetUserEventStatus(gate, CL_COMPLETE);
    below.clReleaseEvent(gate);
  }).detach();
}

// Counts a hang, and returns what waits for its end.
auto begin_hang() {
  auto& state = immortal<State>();
  const std::lock_guard counting(state.mutex);
  ++state.hanging;
  return [&state, before = state.releases] {
    constexpr double year = 3e7;
    std::unique_lock lock(state.mutex);
    state.released.wait_for(lock, duration_of(hang_seconds > 0 ? hang_seconds : year),
                            [&] { return state.releases != before; });
    --state.hanging;
  };
}

// In the call itself.
void hang_if_due(const char* kind, cl_context context) {
  if (immortal<State>().hangs.is_due(kind, context)) begin_hang()();
}

void hang_memory_calls(cl_icd_dispatch& table) {
  table.clCreateBuffer = [](auto... arguments) {
    hang_if_due("allocate", argument<cl_context>(arguments...));
    return below.clCreateBuffer(arguments...);
  };
  table.clSVMAlloc = [](auto... arguments) {
    hang_if_due("allocate", argument<cl_context>(arguments...));
    return below.clSVMAlloc(arguments...);
  };
  table.clReleaseMemObject = [](cl_mem buffer) {
    cl_context context = nullptr;
    below.clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof(cl_context), &context, nullptr);
    hang_if_due("free", context);
    return below.clReleaseMemObject(buffer);
  };
  table.clSVMFree = [](cl_context context, void* pointer) {
    hang_if_due("free", context);
    below.clSVMFree(context, pointer);
  };
}

// Not in the probe, as if the device had wedged since its trial.
void hang_opening_and_closing(cl_icd_dispatch& table) {
  if (std::string_view(program_invocation_short_name) == "tessera-probe") return;
  table.clCreateContext = [](auto... arguments) {
    if (immortal<State>().hangs.is_due("open", *argument<const cl_device_id*>(arguments...)))
      begin_hang()();
    return below.clCreateContext(arguments...);
  };
  table.clReleaseKernel = [](cl_kernel kernel) {
    cl_context context = nullptr;
    below.clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof(cl_context), &context, nullptr);
    hang_if_due("close", context);
    return below.clReleaseKernel(kernel);
  };
}

// The `bytes` of one queue's commands cross the link one after the other.
void before(const char* kind, cl_command_queue queue, double delay, size_t bytes) {
  auto& state = immortal<State>();
  if (state.hangs.is_due(kind, queue)) hold(queue, begin_hang());
  const double crossing = bandwidth > 0 ? static_cast<double>(bytes) / bandwidth : 0;
  if (delay + crossing == 0 || !is_aimed_at(device_of(queue))) return;
  std::unique_lock lock(state.mutex);
  Clock::time_point& end = state.busy_until[queue];
  end = std::max(end, Clock::now() + duration_of(delay)) + duration_of(crossing);
  const Clock::time_point until = end;
  lock.unlock();
  hold(queue, [until] { std::this_thread::sleep_until(until); });
}

template <auto Call>
const char* kind_of;

// `Size` is the position of the argument that gives the size or the region.
template <auto Call, size_t Size>
void delay_transfers(cl_icd_dispatch& table, const char* kind) {
  kind_of<Call> = kind;
  table.*Call = [](auto... arguments) {
    before(kind_of<Call>, argument<cl_command_queue>(arguments...), transfer_seconds,
           bytes_of(std::get<Size>(std::tuple(arguments...))));
    return (below.*Call)(arguments...);
  };
}

// As on a card: a map fetches the old contents unless they are given up, and an unmap sends back
// what may have been written.
cl_int map(cl_command_queue queue, cl_bool blocking, cl_map_flags flags, void* address, size_t size,
           cl_uint count, const cl_event* waits, cl_event* event) {
  auto& state = immortal<State>();
  {
    const std::lock_guard lock(state.mutex);
    state.mapped_for_writing[address] = flags == CL_MAP_READ ? 0 : size;
  }
  before("map", queue, 0, (flags & CL_MAP_WRITE_INVALIDATE_REGION) != 0 ? 0 : size);
  return below.clEnqueueSVMMap(queue, blocking, flags, address, size, count, waits, event);
}

cl_int unmap(cl_command_queue queue, void* address, cl_uint count, const cl_event* waits,
             cl_event* event) {
  auto& state = immortal<State>();
  std::unique_lock lock(state.mutex);
  const auto mapping = state.mapped_for_writing.extract(address);
  lock.unlock();
  before("unmap", queue, 0, mapping ? mapping.mapped() : 0);
  return below.clEnqueueSVMUnmap(queue, address, count, waits, event);
}

}  // namespace

void add_delays(cl_icd_dispatch& table) {
  transfer_seconds = number("TEST_LAYER_DELAY_MS") / 1e3;
  kernel_seconds = number("TEST_LAYER_KERNEL_DELAY_MS") / 1e3;
  hang_seconds = number("TEST_LAYER_HANG_MS") / 1e3;
  bandwidth = number("TEST_LAYER_BANDWIDTH");
  immortal<State>().hangs.arm_from(
      "TEST_LAYER_HANG",
      {"kernel", "write", "read", "map", "unmap", "svm-copy", "allocate", "free", "open", "close"});
  below = table;
  using T = cl_icd_dispatch;
  delay_transfers<&T::clEnqueueWriteBuffer, 4>(table, "write");
  delay_transfers<&T::clEnqueueWriteBufferRect, 5>(table, "write");
  delay_transfers<&T::clEnqueueReadBuffer, 4>(table, "read");
  delay_transfers<&T::clEnqueueReadBufferRect, 5>(table, "read");
  delay_transfers<&T::clEnqueueSVMMemcpy, 4>(table, "svm-copy");
  hang_memory_calls(table);
  hang_opening_and_closing(table);
  table.clEnqueueSVMMap = map;
  table.clEnqueueSVMUnmap = unmap;
  table.clEnqueueNDRangeKernel = [](auto... arguments) {
    before("kernel", argument<cl_command_queue>(arguments...), kernel_seconds, 0);
    return below.clEnqueueNDRangeKernel(arguments...);
  };
}

void hang(const std::string& kind, int nth, Spell spell) {
  immortal<State>().hangs.arm(kind, nth, spell == Spell::for_good);
}

void slow_down(double seconds) { kernel_seconds = seconds; }

int hanging() {
  auto& state = immortal<State>();
  const std::lock_guard lock(state.mutex);
  return state.hanging;
}

bool release() {
  auto& state = immortal<State>();
  const bool struck = state.hangs.disarm();
  const std::lock_guard lock(state.mutex);
  ++state.releases;
  state.released.notify_all();
  return struck;
}

}  // namespace layer
