// What NVIDIA's driver says of itself and of a GPU, as clinfo shows it.
#include <algorithm>
#include <cstdio>
#include <string_view>

#include "nvidia.hpp"
#include "stages.hpp"

namespace layer {
namespace nvidia {
namespace {

cl_icd_dispatch below;

// Few, so that a launch which fills the device is short.
constexpr cl_uint compute_units = 2;

constexpr const char* extensions =
    "cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics "
    "cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics cl_khr_fp64 "
    "cl_khr_3d_image_writes cl_khr_byte_addressable_store cl_khr_icd cl_khr_gl_sharing "
    "cl_nv_compiler_options cl_nv_device_attribute_query cl_nv_pragma_unroll cl_nv_copy_opts "
    "cl_nv_create_buffer cl_khr_int64_base_atomics cl_khr_int64_extended_atomics "
    "cl_khr_device_uuid cl_khr_pci_bus_info";

const char* card_of(std::string_view architecture) {
  constexpr std::array<std::array<const char*, 2>, 8> cards{{
      {"sm_60", "Tesla P100-PCIE-16GB"},
      {"sm_61", "NVIDIA GeForce GTX 1080"},
      {"sm_70", "Tesla V100-PCIE-16GB"},
      {"sm_75", "Tesla T4"},
      {"sm_80", "NVIDIA A100-PCIE-40GB"},
      {"sm_86", "NVIDIA GeForce RTX 3060"},
      {"sm_89", "NVIDIA GeForce RTX 4090"},
      {"sm_90", "NVIDIA H100 PCIe"},
  }};
  for (const auto& [name, card] : cards) {
    if (name == architecture) return card;
  }
  return nullptr;
}

struct Driver {
  const char* name;
  const char* version;
  const char* oldest;
  const char* newest;
};

const Driver* driver_of(std::string_view name) {
  static constexpr std::array<Driver, 3> drivers{{
      {"470", "OpenCL 3.0 CUDA 11.4", "sm_60", "sm_86"},
      {"535", "OpenCL 3.0 CUDA 12.2", "sm_60", "sm_90"},
      {"580", "OpenCL 3.0 CUDA 13.0", "sm_75", "sm_90"},
  }};
  const auto* found = std::ranges::find(drivers, name, &Driver::name);
  return found != drivers.end() ? found : nullptr;
}

// From 1, within its platform.
cl_uint number_of(cl_device_id device) {
  cl_platform_id platform = nullptr;
  below.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, nullptr);
  std::array<cl_device_id, 64> all{};
  below.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, all.size(), all.data(), nullptr);
  return std::ranges::find(all, device) - all.begin() + 1;
}

cl_int describe_platform(cl_platform_id platform, cl_platform_info name, size_t room, void* value,
                         size_t* size) {
  const Reply reply{room, value, size};
  switch (name) {
    case CL_PLATFORM_NAME:
      return reply.text("NVIDIA CUDA");
    case CL_PLATFORM_VENDOR:
      return reply.text("NVIDIA Corporation");
    case CL_PLATFORM_VERSION:
      return reply.text(driver_of(model().driver)->version);
    case CL_PLATFORM_EXTENSIONS:
      return reply.text(extensions);
    default:
      return below.clGetPlatformInfo(platform, name, room, value, size);
  }
}

cl_int describe_gpu(cl_device_id device, cl_device_info name, size_t room, void* value,
                    size_t* size) {
  const Reply reply{room, value, size};
  switch (name) {
    case CL_DEVICE_TYPE:
      return reply(cl_device_type{CL_DEVICE_TYPE_GPU});
    case CL_DEVICE_NAME:
      return reply.text(card_of(model().architecture));
    case CL_DEVICE_VENDOR:
      return reply.text("NVIDIA Corporation");
    case CL_DEVICE_VENDOR_ID:
      return reply(cl_uint{0x10de});
    case CL_DEVICE_VERSION:
      return reply.text("OpenCL 3.0 CUDA");
    case CL_DEVICE_OPENCL_C_VERSION:
      return reply.text("OpenCL C 1.2 ");
    case CL_DRIVER_VERSION:
      return reply.text(model().driver + ".0");
    case CL_DEVICE_EXTENSIONS:
      return reply.text(extensions);
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV:
      return reply(static_cast<cl_uint>(model().architecture[3] - '0'));
    case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV:
      return reply(static_cast<cl_uint>(model().architecture[4] - '0'));
    case CL_DEVICE_REGISTERS_PER_BLOCK_NV:
      return reply(cl_uint{registers_per_group});
    case CL_DEVICE_WARP_SIZE_NV:
      return reply(cl_uint{32});
    case CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV:
    case CL_DEVICE_INTEGRATED_MEMORY_NV:
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
      return reply(cl_bool{CL_FALSE});
    case CL_DEVICE_UUID_KHR:
      return reply(std::array<cl_uint, CL_UUID_SIZE_KHR / 4>{0x10de, number_of(device)});
    case CL_DEVICE_PCI_BUS_INFO_KHR:
      return reply(cl_device_pci_bus_info_khr{0, number_of(device), 0, 0});
    case CL_DEVICE_MAX_COMPUTE_UNITS:
      return reply(compute_units);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return reply(largest_group[0]);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return reply(largest_group);
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return reply(cl_ulong{local_memory_bytes});
    case CL_DEVICE_LOCAL_MEM_TYPE:
      return reply(cl_device_local_mem_type{CL_LOCAL});
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN:
      return reply(cl_uint{4096});
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT:
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE:
    case CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT:
    case CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE:
      return reply(cl_uint{1});
    case CL_DEVICE_SINGLE_FP_CONFIG:
      return reply(cl_device_fp_config{CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST |
                                       CL_FP_ROUND_TO_ZERO | CL_FP_ROUND_TO_INF | CL_FP_FMA |
                                       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT});
    case CL_DEVICE_SVM_CAPABILITIES:
      return reply(cl_device_svm_capabilities{CL_DEVICE_SVM_COARSE_GRAIN_BUFFER});
    default:
      return below.clGetDeviceInfo(device, name, room, value, size);
  }
}

}  // namespace

const Model& model() {
  static const Model* const chosen = [] {
    const std::string wish = variable("TEST_LAYER_NVIDIA");
    const size_t colon = wish.find(':');
    auto* made =
        new Model{wish.substr(0, colon), colon < wish.size() ? wish.substr(colon + 1) : "535"};
    const Driver* driver = driver_of(made->driver);
    if (card_of(made->architecture) == nullptr || driver == nullptr ||
        made->architecture < driver->oldest || made->architecture > driver->newest) {
      refuse("TEST_LAYER_NVIDIA", wish,
             "sm_60, 61, 70, 75, 80, 86, 89 or 90, and perhaps a driver: :470 up to sm_86, :535, "
             "or :580 from sm_75");
    }
    return made;
  }();
  return *chosen;
}

void stop(const std::string& finding) {
  (void)std::fprintf(stderr, "PTX: %s\n", finding.c_str());
  std::_Exit(71);
}

}  // namespace nvidia

void add_nvidia(cl_icd_dispatch& table) {
  if (variable("TEST_LAYER_NVIDIA").empty()) return;
  nvidia::model();
  nvidia::below = table;
  table.clGetPlatformInfo = nvidia::describe_platform;
  table.clGetDeviceInfo = nvidia::describe_gpu;
  table.clGetDeviceIDs = [](cl_platform_id platform, cl_device_type type, auto... rest) -> cl_int {
    if ((type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT)) == 0) return CL_DEVICE_NOT_FOUND;
    return nvidia::below.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, rest...);
  };
  nvidia::add_programs(table);
}

}  // namespace layer
