// Plain CLBlast on one queue: write A and B, call Gemm, read C. Resident, only Gemm is timed.
#include "bench/peers/peer.hpp"

#ifdef TESSERA_HAVE_CLBLAST

#include <CL/cl.h>
#include <clblast.h>
#include <fmt/core.h>

#include <limits>
#include <type_traits>
#include <vector>

#include "terminal/text.hpp"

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

class ClblastCall final : public PeerCall {
 public:
  ClblastCall(cl_context context, cl_command_queue queue, Problem& problem, bool resident)
      : queue_(queue),
        problem_(&problem),
        resident_(resident),
        a_(allocate(context, problem.call().a())),
        b_(allocate(context, problem.call().b())),
        c_(allocate(context, {problem.call().shape.m, problem.call().shape.n})) {
    if (resident_) write_inputs();
  }

  void prepare() override {
    write(c_, problem_->c<std::byte>());  // the NaNs
    check(clFinish(queue_), "clFinish");
  }

  void run() override {
    const BenchCall& call = problem_->call();
    const auto m = static_cast<std::size_t>(call.shape.m);
    const auto n = static_cast<std::size_t>(call.shape.n);
    const auto k = static_cast<std::size_t>(call.shape.k);
    // Both have the values of CBLAS.
    const auto op = [](tessera_transpose trans) { return static_cast<clblast::Transpose>(trans); };
    if (!resident_) write_inputs();
    const clblast::StatusCode status = with_element(call.type, [&]<class T>(T zero) {
      return clblast::Gemm<T>(clblast::Layout::kColMajor, op(call.trans_a), op(call.trans_b), m, n,
                              k, 1, a_.memory.get(), 0, call.a().rows, b_.memory.get(), 0,
                              call.b().rows, zero, c_.memory.get(), 0, m, &queue_);
    });
    check(static_cast<cl_int>(status), "clblast::Gemm");
    if (resident_) {
      check(clFinish(queue_), "clFinish");
    } else {
      read_result();
    }
  }

  void collect(Run& /*run*/) override {
    if (resident_) read_result();
  }

 private:
  struct Buffer {
    Owned<cl_mem, clReleaseMemObject> memory;
    std::size_t bytes = 0;
  };

  Buffer allocate(cl_context context, Extent extent) const {
    if (extent.size() > std::numeric_limits<int>::max()) {
      throw PeerUnavailable("CLBlast indexes its matrices with 32 bits");
    }
    Buffer buffer{nullptr,
                  static_cast<std::size_t>(extent.size()) * size_of(problem_->call().type)};
    cl_int status = CL_SUCCESS;
    buffer.memory.reset(clCreateBuffer(context, CL_MEM_READ_WRITE, buffer.bytes, nullptr, &status));
    check(status, "clCreateBuffer");
    return buffer;
  }

  void write(const Buffer& buffer, const std::byte* data) {
    check(clEnqueueWriteBuffer(queue_, buffer.memory.get(), CL_TRUE, 0, buffer.bytes, data, 0,
                               nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }

  void write_inputs() {
    write(a_, problem_->a<std::byte>());
    write(b_, problem_->b<std::byte>());
  }

  void read_result() {
    check(clEnqueueReadBuffer(queue_, c_.memory.get(), CL_TRUE, 0, c_.bytes,
                              problem_->c<std::byte>(), 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

  cl_command_queue queue_;
  Problem* problem_;
  bool resident_;
  Buffer a_;
  Buffer b_;
  Buffer c_;
};

class Clblast final : public Peer {
 public:
  Clblast(cl_device_id device, bool resident) : resident_(resident) {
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

  [[nodiscard]] std::string name() const override { return "clblast"; }

  [[nodiscard]] std::string description() const override {
    return "CLBlast " TESSERA_PEER_CLBLAST_VERSION;
  }

  [[nodiscard]] BenchCall stand_in(const BenchCall& call) const override {
    return widened_to_f32(call);
  }

  [[nodiscard]] std::unique_ptr<PeerCall> bind(Problem& problem) const override {
    return std::make_unique<ClblastCall>(context_.get(), queue_.get(), problem, resident_);
  }

 private:
  bool resident_;
  Owned<cl_context, clReleaseContext> context_;
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
};

}  // namespace

Peers open_clblast(const DeviceInfo& device, bool resident) {
  try {
    return {std::make_shared<Clblast>(find_device(device.id), resident)};
  } catch (const std::runtime_error& error) {
    throw PeerUnavailable(error.what());
  }
}

}  // namespace tessera::cli

#else

tessera::cli::Peers tessera::cli::open_clblast(const DeviceInfo& /*device*/, bool /*resident*/) {
  throw PeerUnavailable("this tessera was built without CLBlast");
}

#endif
