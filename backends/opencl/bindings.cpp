#include "backends/opencl/bindings.hpp"

namespace tessera::opencl {
namespace {

const char* name_of(cl_int status) {
#define NAMED(code) \
  case code:        \
    return #code;
  switch (status) {
    NAMED(CL_DEVICE_NOT_FOUND)
    NAMED(CL_DEVICE_NOT_AVAILABLE)
    NAMED(CL_COMPILER_NOT_AVAILABLE)
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    NAMED(CL_OUT_OF_RESOURCES)
    NAMED(CL_OUT_OF_HOST_MEMORY)
    NAMED(CL_BUILD_PROGRAM_FAILURE)
    NAMED(CL_MAP_FAILURE)
    NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    NAMED(CL_INVALID_VALUE)
    NAMED(CL_INVALID_PLATFORM)
    NAMED(CL_INVALID_DEVICE)
    NAMED(CL_INVALID_CONTEXT)
    NAMED(CL_INVALID_COMMAND_QUEUE)
    NAMED(CL_INVALID_BINARY)
    NAMED(CL_INVALID_BUILD_OPTIONS)
    NAMED(CL_INVALID_WORK_GROUP_SIZE)
    NAMED(CL_INVALID_OPERATION)
    NAMED(CL_INVALID_BUFFER_SIZE)
    NAMED(CL_PLATFORM_NOT_FOUND_KHR)
    default:
      return "an error";
  }
#undef NAMED
}

}  // namespace

std::string describe(const cl::Error& error) {
  return fmt::format("{} gave {} ({})", error.what(), name_of(error.err()), error.err());
}

void await(const cl::Event& event) {
  const cl_int waited = clWaitForEvents(1, &event());
  const cl_int status = event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
  if (status < 0) throw cl::Error(status, "a command");
  check(waited, "clWaitForEvents");
}

}  // namespace tessera::opencl
