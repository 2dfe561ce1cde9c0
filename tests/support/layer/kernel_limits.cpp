// Gives every kernel a limit on its work-group that is below the device's, as a kernel that takes
// many registers has on a GPU.
#include <algorithm>

#include "stages.hpp"

namespace layer {
namespace {

cl_icd_dispatch below_limits;
size_t most_kernel_items = 0;

cl_int describe_kernel(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                       size_t room, void* value, size_t* size) {
  const cl_int status =
      below_limits.clGetKernelWorkGroupInfo(kernel, device, name, room, value, size);
  if (status == CL_SUCCESS && value != nullptr && name == CL_KERNEL_WORK_GROUP_SIZE) {
    auto& items = *static_cast<size_t*>(value);
    items = std::min(items, most_kernel_items);
  }
  return status;
}

cl_int launch_within_limit(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                           const size_t* offset, const size_t* global, const size_t* group,
                           cl_uint waits, const cl_event* wait_list, cl_event* event) {
  size_t items = 1;
  for (cl_uint axis = 0; group != nullptr && axis < dimensions; ++axis) items *= group[axis];
  if (items > most_kernel_items) return CL_INVALID_WORK_GROUP_SIZE;
  return below_limits.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, group,
                                             waits, wait_list, event);
}

}  // namespace

void add_kernel_limits(cl_icd_dispatch& table) {
  most_kernel_items = static_cast<size_t>(number("TEST_LAYER_KERNEL_ITEMS"));
  if (most_kernel_items == 0) return;
  below_limits = table;
  table.clGetKernelWorkGroupInfo = describe_kernel;
  table.clEnqueueNDRangeKernel = launch_within_limit;
}

}  // namespace layer
