// Plain CLBlast from the host's memory: write A and B, call Gemm, read C, on one queue.
#include "peers/peer.hpp"

#ifdef TESSERA_HAVE_CLBLAST

#include <CL/cl.h>
#include <clblast.h>
#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

#include "text.hpp"

namespace tessera::cli {
namespace {

template <class Handle, auto Release>
struct Releaser {
  void operator()(Handle handle) const noexcept { Release(handle); }
};
template <class Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, Release>>;

void check(cl_int status, const char* call) {
  if (status == CL_SUCCESS) return;
  const std::string message = fmt::format("{} returned error {}", call, status);
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_INVALID_BUFFER_SIZE) {
    throw PeerUnavailable("the matrices do not fit on the device: " + message);
  }
  throw std::runtime_error(message);
}

// An id is PLATFORM:DEVICE in the loader's order.
cl_device_id find_device(const std::string& id) {
  const std::vector<std::string> indices = split(id, ':');
  cl_uint count = 0;
  check(clGetPlatformIDs(0, nullptr, &count), "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
  cl_platform_id platform = platforms.at(std::stoul(indices.at(0)));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count), "clGetDeviceIDs");
  std::vector<cl_device_id> devices(count);
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr),
        "clGetDeviceIDs");
  return devices.at(std::stoul(indices.at(1)));
}

class Clblast final : public Peer {
 public:
  explicit Clblast(cl_device_id device) {
    cl_int status = CL_SUCCESS;
    context_.reset(clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
    check(status, "clCreateContext");
    queue_.reset(clCreateCommandQueue(context_.get(), device, 0, &status));
    check(status, "clCreateCommandQueue");
  }
  Clblast(const Clblast&) = delete;
  Clblast& operator=(const Clblast&) = delete;
  // CLBlast's cache would otherwise release its programs at exit, after their driver has gone.
  ~Clblast() override { clblast::ClearCache(); }

  [[nodiscard]] std::string description() const override {
    return "CLBlast " TESSERA_PEER_CLBLAST_VERSION;
  }

  void prepare(Problem& problem) override {
    const auto [m, n, k] = problem.call().shape;
    if (std::max({m * k, k * n, m * n}) > std::numeric_limits<int>::max()) {
      throw PeerUnavailable("CLBlast indexes its matrices with 32 bits");
    }
    const std::size_t element = size_of(problem.call().type);
    resize(a_, static_cast<std::size_t>(m * k) * element);
    resize(b_, static_cast<std::size_t>(k * n) * element);
    resize(c_, static_cast<std::size_t>(m * n) * element);
    write(c_, problem.c<std::byte>());  // the NaNs
  }

  void run(Problem& problem) override {
    const auto m = static_cast<std::size_t>(problem.call().shape.m);
    const auto n = static_cast<std::size_t>(problem.call().shape.n);
    const auto k = static_cast<std::size_t>(problem.call().shape.k);
    const Call& call = problem.call();
    const auto op = [](tessera_transpose trans) {
      return transposes(trans) ? clblast::Transpose::kYes : clblast::Transpose::kNo;
    };
    cl_command_queue queue = queue_.get();
    write(a_, problem.a<std::byte>());
    write(b_, problem.b<std::byte>());
    const clblast::StatusCode status = with_real_element(problem.call().type, [&]<class T>(T zero) {
      return clblast::Gemm<T>(clblast::Layout::kColMajor, op(call.trans_a), op(call.trans_b), m, n,
                              k, 1, a_.memory.get(), 0, call.a().rows, b_.memory.get(), 0,
                              call.b().rows, zero, c_.memory.get(), 0, m, &queue);
    });
    check(static_cast<cl_int>(status), "clblast::Gemm");
    check(clEnqueueReadBuffer(queue, c_.memory.get(), CL_TRUE, 0, c_.bytes, problem.c<std::byte>(),
                              0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

 private:
  struct Buffer {
    Owned<cl_mem, clReleaseMemObject> memory;
    std::size_t bytes = 0;
  };

  void resize(Buffer& buffer, std::size_t bytes) {
    if (buffer.bytes == bytes) return;
    buffer = {};
    cl_int status = CL_SUCCESS;
    buffer.memory.reset(clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status));
    check(status, "clCreateBuffer");
    buffer.bytes = bytes;
  }

  void write(const Buffer& buffer, const std::byte* data) {
    check(clEnqueueWriteBuffer(queue_.get(), buffer.memory.get(), CL_TRUE, 0, buffer.bytes, data, 0,
                               nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }

  Owned<cl_context, clReleaseContext> context_;
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  Buffer a_;
  Buffer b_;
  Buffer c_;
};

}  // namespace

std::unique_ptr<Peer> open_clblast(const DeviceInfo& device) {
  try {
    return std::make_unique<Clblast>(find_device(device.id));
  } catch (const std::runtime_error& error) {
    throw PeerUnavailable(error.what());
  }
}

}  // namespace tessera::cli

#else

std::unique_ptr<tessera::cli::Peer> tessera::cli::open_clblast(const DeviceInfo& /*device*/) {
  throw PeerUnavailable("this tessera was built without CLBlast");
}

#endif
