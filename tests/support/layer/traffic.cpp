// Records the bytes that a program moves, the kernels it launches and the queues it uses for each.
#include <mutex>
#include <utility>

#include "layer.hpp"
#include "stages.hpp"

namespace layer {
namespace {

cl_icd_dispatch below;

template <auto Call>
const char* kind_of;

struct Ledger {
  std::mutex mutex;
  Traffic traffic;
  std::map<const char*, size_t> svm_allocations;
};

template <class Edit>
void edit(Edit change) {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard lock(ledger.mutex);
  change(ledger);
}

size_t bytes_of(size_t size) { return size; }
size_t bytes_of(const size_t* region) { return region[0] * region[1] * region[2]; }

// `Size` is the position of the argument that gives the size or the region.
template <auto Call, size_t Size, std::int64_t Traffic::* Total>
void count_transfers(cl_icd_dispatch& table, const char* kind) {
  kind_of<Call> = kind;
  table.*Call = [](auto... arguments) {
    const auto result = (below.*Call)(arguments...);
    if (static_cast<bool>(result) == std::is_pointer_v<decltype(result)>) {
      const size_t bytes = bytes_of(std::get<Size>(std::tuple(arguments...)));
      const auto queue = argument<cl_command_queue>(arguments...);
      edit([bytes, queue](Ledger& ledger) {
        ledger.traffic.*Total += static_cast<std::int64_t>(bytes);
        ledger.traffic.queues[kind_of<Call>].insert(queue);
      });
    }
    return result;
  };
}

void note_launch(cl_command_queue queue) {
  cl_device_id device = nullptr;
  below.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, nullptr);
  edit([&](Ledger& ledger) {
    ++ledger.traffic.launches[device];
    ledger.traffic.queues["kernel"].insert(queue);
  });
}

void note_if_foreign(const void* pointer) {
  if (pointer == nullptr) return;
  edit([address = static_cast<const char*>(pointer)](Ledger& ledger) {
    auto found = ledger.svm_allocations.upper_bound(address);
    if (found != ledger.svm_allocations.begin()) {
      --found;
      if (address < found->first + found->second) return;
    }
    ledger.traffic.foreign_pointers.insert(address);
  });
}

void watch_pointers(cl_icd_dispatch& table) {
  table.clSVMAlloc = [](cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint align) {
    void* pointer = below.clSVMAlloc(context, flags, size, align);
    if (pointer != nullptr) {
      edit([&](Ledger& ledger) { ledger.svm_allocations[static_cast<char*>(pointer)] = size; });
    }
    return pointer;
  };
  table.clSVMFree = [](cl_context context, void* pointer) {
    edit([&](Ledger& ledger) { ledger.svm_allocations.erase(static_cast<char*>(pointer)); });
    below.clSVMFree(context, pointer);
  };
  table.clSetKernelArgSVMPointer = [](cl_kernel kernel, cl_uint index, const void* pointer) {
    note_if_foreign(pointer);
    return below.clSetKernelArgSVMPointer(kernel, index, pointer);
  };
  table.clCreateBuffer = [](cl_context context, cl_mem_flags flags, size_t size, void* host,
                            cl_int* status) {
    if ((flags & CL_MEM_USE_HOST_PTR) != 0) note_if_foreign(host);
    return below.clCreateBuffer(context, flags, size, host, status);
  };
}

}  // namespace

void add_traffic_counts(cl_icd_dispatch& table) {
  below = table;
  using T = cl_icd_dispatch;
  count_transfers<&T::clEnqueueWriteBuffer, 4, &Traffic::bytes_written>(table, "write");
  count_transfers<&T::clEnqueueWriteBufferRect, 5, &Traffic::bytes_written>(table, "write");
  count_transfers<&T::clEnqueueReadBuffer, 4, &Traffic::bytes_read>(table, "read");
  count_transfers<&T::clEnqueueReadBufferRect, 5, &Traffic::bytes_read>(table, "read");
  count_transfers<&T::clEnqueueSVMMemcpy, 4, &Traffic::bytes_svm_copied>(table, "svm-copy");
  count_transfers<&T::clEnqueueMapBuffer, 5, &Traffic::bytes_mapped>(table, "map");
  count_transfers<&T::clEnqueueSVMMap, 4, &Traffic::bytes_mapped>(table, "map");
  table.clEnqueueNDRangeKernel = [](auto... arguments) {
    const cl_int status = below.clEnqueueNDRangeKernel(arguments...);
    if (status == CL_SUCCESS) note_launch(argument<cl_command_queue>(arguments...));
    return status;
  };
  watch_pointers(table);
}

Traffic take_traffic() {
  Traffic taken;
  edit([&](Ledger& ledger) { taken = std::exchange(ledger.traffic, {}); });
  return taken;
}

}  // namespace layer
