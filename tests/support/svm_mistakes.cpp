// Doubles some numbers in coarse-grained SVM, making the mistake that its argument names, so that
// the strict layer can be shown to catch it. Exits 0 if the numbers come out right.
#include <CL/cl.h>

#include <algorithm>
#include <string_view>

int main(int argc, char** argv) {
  const std::string_view mistake = argc > 1 ? argv[1] : "none";
  const bool through_buffer = argc > 2 && std::string_view(argv[2]) == "buffer";

  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  const char* source = "kernel void twice(global int* x) { x[get_global_id(0)] *= 2; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  clBuildProgram(program, 1, &device, "", nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, "twice", nullptr);

  constexpr size_t count = 4096;
  constexpr size_t bytes = count * sizeof(int);
  auto* base = static_cast<int*>(clSVMAlloc(context, CL_MEM_READ_WRITE, 2 * bytes, 0));
  if (base == nullptr) return 2;
  int* numbers = through_buffer ? base : base + count;
  const auto map = [&](cl_map_flags flags) {
    clEnqueueSVMMap(queue, CL_TRUE, flags, numbers, bytes, 0, nullptr, nullptr);
  };

  if (mistake != "write-unmapped") map(mistake == "write-read-only" ? CL_MAP_READ : CL_MAP_WRITE);
  std::fill_n(numbers, count, 21);
  if (mistake != "write-unmapped" && mistake != "launch-mapped") {
    clEnqueueSVMUnmap(queue, numbers, 0, nullptr, nullptr);
  }

  if (through_buffer) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, numbers, nullptr);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  } else {
    clSetKernelArgSVMPointer(kernel, 0, numbers);
  }
  clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &count, nullptr, 0, nullptr, nullptr);
  clFinish(queue);

  if (mistake != "read-unmapped") map(CL_MAP_READ);
  return std::count(numbers, numbers + count, 42) == count ? 0 : 1;
}
