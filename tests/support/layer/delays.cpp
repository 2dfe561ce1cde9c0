// Makes transfers start late without holding up the caller, which exposes a missing wait.
#include <chrono>
#include <thread>

#include "stages.hpp"

namespace layer {
namespace {

cl_icd_dispatch below;
std::chrono::milliseconds delay;

// Holds back what an in-order queue gets next.
void stall(cl_command_queue queue) {
  cl_context context = nullptr;
  below.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
  cl_event gate = below.clCreateUserEvent(context, nullptr);
  below.clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr);
  std::thread([gate] {
    std::this_thread::sleep_for(delay);
    below.clSetUserEventStatus(gate, CL_COMPLETE);
    below.clReleaseEvent(gate);
  }).detach();
}

template <auto... Calls>
void stall_before(cl_icd_dispatch& table) {
  ((table.*Calls =
        [](auto... arguments) {
          stall(argument<cl_command_queue>(arguments...));
          return (below.*Calls)(arguments...);
        }),
   ...);
}

}  // namespace

void add_delays(cl_icd_dispatch& table) {
  const std::string milliseconds = variable("TEST_LAYER_DELAY_MS");
  if (milliseconds.empty()) return;
  delay = std::chrono::milliseconds(std::stoi(milliseconds));
  below = table;
  using T = cl_icd_dispatch;
  stall_before<&T::clEnqueueWriteBuffer, &T::clEnqueueWriteBufferRect, &T::clEnqueueReadBuffer,
               &T::clEnqueueReadBufferRect, &T::clEnqueueSVMMemcpy>(table);
}

}  // namespace layer
