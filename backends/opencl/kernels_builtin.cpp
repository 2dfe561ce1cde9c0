// Launches the families in kernels_cl/, with parameters that suit the device.
#include <algorithm>
#include <array>
#include <bit>

#include "backends/opencl/kernels.hpp"
#include "kernel_sources.hpp"

namespace tessera::opencl {
namespace {

struct Real {
  Type type;
  double value;
};

// A kernel of a program that is built when it is first launched.
class LazyKernel {
 public:
  LazyKernel(Context& context, std::string_view source, std::string options, const char* name)
      : context_(context), source_(source), options_(std::move(options)), name_(name) {}

  template <class... Arguments>
  void run(const cl::CommandQueue& queue, std::array<Index, 2> groups,
           std::array<Index, 2> group_size, const Arguments&... arguments) {
    if (kernel_() == nullptr) kernel_ = cl::Kernel(context_.program(source_, options_), name_);
    cl_uint index = 0;
    (set(index++, arguments), ...);
    const auto range = [](Index x, Index y) {
      return cl::NDRange(static_cast<std::size_t>(x), static_cast<std::size_t>(y));
    };
    cl::Event event;
    queue.enqueueNDRangeKernel(kernel_, cl::NullRange,
                               range(groups[0] * group_size[0], groups[1] * group_size[1]),
                               range(group_size[0], group_size[1]), nullptr, &event);
    await(event);
  }

 private:
  void set(cl_uint index, cl_int value) { kernel_.setArg(index, value); }
  void set(cl_uint index, Index value) { kernel_.setArg(index, static_cast<cl_long>(value)); }
  void set(cl_uint index, Real real) {
    with_type(real.type, [&]<class T>(T) { kernel_.setArg(index, static_cast<T>(real.value)); });
  }
  void set(cl_uint index, const Address& address) {
    if (address.object != nullptr) {
      kernel_.setArg(index, sizeof(cl_mem), static_cast<const void*>(&address.object));
    } else {
      check(clSetKernelArgSVMPointer(kernel_(), index, address.pointer),
            "clSetKernelArgSVMPointer");
    }
  }

  Context& context_;
  std::string_view source_;
  std::string options_;
  const char* name_;
  cl::Kernel kernel_;
};

cl_int narrow(Index value) { return static_cast<cl_int>(value); }

// Without -w some compilers print their warnings on the program's standard error.
std::string common_options(Type type) {
  return type == Type::f32 ? "-w -DREAL=float" : "-w -DREAL=double";
}

struct PackedShape {
  Index lanes;
  Index vectors;
  Index columns;  // of the register tile
  Index depth;    // of a k block
  Index block_rows;
  Index block_columns;

  [[nodiscard]] Index rows() const { return lanes * vectors; }
};

PackedShape packed_shape(const Context& context, Type type) {
  const cl_uint floats =
      std::bit_floor(context.device().getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>());
  const Index vector_bytes = std::clamp<Index>(Index{4} * floats, 16, 64);
  const Index size = size_of(type);
  // Three vectors by four columns fill AVX2's 16 registers; AVX-512 has 32, and a larger L2 cache.
  const bool wide = vector_bytes == 64;
  PackedShape shape{vector_bytes / size, 3, wide ? 8 : 4, 512, 0, 1024};
  const Index cached_bytes = (wide ? 512 : 256) << 10;
  shape.block_rows = cached_bytes / (shape.depth * size) / shape.rows() * shape.rows();
  // A work-item must stay under the limit on its loops that `max_depth` stands for.
  if (context.info().max_depth < DeviceInfo().max_depth) {
    shape.block_rows = shape.rows();
    shape.block_columns = 8 * shape.columns;
  }
  return shape;
}

class PackedKernels final : public Kernels {
 public:
  PackedKernels(Context& context, Type type)
      : type_(type),
        cores_(context.info().compute_units),
        shape_(packed_shape(context, type)),
        multiply_(context, kernel_sources::packed, options(context), "gemm_packed"),
        pack_(context, kernel_sources::packed, options(context), "pack_panels") {}

  [[nodiscard]] TileForm form(Role role) const override {
    return {role == role_a ? shape_.rows() : shape_.columns, shape_.depth};
  }

  void multiply(cl::CommandQueue& queue, const Launch& launch) override {
    // Equal blocks, and several for each core so that the cores end together.
    const Index wanted = cores_ == 1 ? 1 : 8 * cores_;
    const Index rows =
        round_up(ceil_div(launch.m, ceil_div(launch.m, shape_.block_rows)), shape_.rows());
    const Index down = ceil_div(launch.m, rows);
    const Index across =
        std::max(ceil_div(launch.n, shape_.block_columns),
                 std::min(ceil_div(wanted, down), ceil_div(launch.n, 16 * shape_.columns)));
    const Index columns = round_up(ceil_div(launch.n, across), shape_.columns);
    multiply_.run(queue, {down, ceil_div(launch.n, columns)}, {1, 1}, narrow(launch.m),
                  narrow(launch.n), narrow(launch.k), Real{type_, launch.alpha}, launch.a.address,
                  launch.b.address, narrow(launch.accumulate ? 1 : 0), launch.c.address,
                  launch.c.offset, launch.c.leading_dimension, narrow(rows), narrow(columns));
  }

  void pack(cl::CommandQueue& queue, const Operand& source, Index rows, Index columns,
            TileForm form, const Address& to) override {
    const Index span = round_up(512, form.width);
    const Index stride = source.leading_dimension;
    pack_.run(queue, {ceil_div(rows, span), ceil_div(columns, form.depth)}, {1, 1}, narrow(rows),
              narrow(columns), narrow(form.width), narrow(span), source.address, source.offset,
              source.transposed ? stride : Index{1}, source.transposed ? Index{1} : stride, to);
  }

 private:
  [[nodiscard]] std::string options(const Context& context) const {
    return fmt::format("{} -DLANES={} -DVECTORS={} -DNR={} -DKC={}{}", common_options(type_),
                       shape_.lanes, shape_.vectors, shape_.columns, shape_.depth,
                       context.is_pocl() ? " -DPREFETCH" : "");
  }

  Type type_;
  Index cores_;
  PackedShape shape_;
  LazyKernel multiply_;
  LazyKernel pack_;
};

struct TiledShape {
  Index group;     // work-items along each side of a work-group
  Index per_item;  // elements of C along each side, for one work-item
  Index depth;     // of a slice in local memory

  [[nodiscard]] Index edge() const { return group * per_item; }
};

// The largest tile that the device has the work-items and the local memory for.
TiledShape tiled_shape(const Context& context, Type type) {
  const auto items = static_cast<Index>(context.device().getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>());
  const auto local_bytes = static_cast<Index>(context.device().getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());
  // On a CPU a work-group is a loop, and a large one only wastes work on small tiles.
  const bool parallel = context.info().kind != DeviceKind::cpu;
  const Index per_item = type == Type::f32 ? 8 : 4;
  for (const TiledShape shape : {TiledShape{16, per_item, 8}, {8, 4, 8}, {4, 4, 4}}) {
    const bool fits = shape.group * shape.group <= items &&
                      4 * shape.depth * (shape.edge() + 4) * size_of(type) <= local_bytes;
    if (fits && (parallel || shape.group <= 8)) return shape;
  }
  return {1, 4, 4};
}

class TiledKernels final : public Kernels {
 public:
  TiledKernels(Context& context, Type type)
      : type_(type),
        shape_(tiled_shape(context, type)),
        multiply_(context, kernel_sources::tiled,
                  fmt::format("{} -DGROUP={} -DPER_ITEM={} -DDEPTH={}", common_options(type),
                              shape_.group, shape_.per_item, shape_.depth),
                  "gemm_tiled") {}

  void multiply(cl::CommandQueue& queue, const Launch& launch) override {
    const auto& [m, n, k, alpha, accumulate, a, b, c, scratch] = launch;
    multiply_.run(queue, {ceil_div(m, shape_.edge()), ceil_div(n, shape_.edge())},
                  {shape_.group, shape_.group}, narrow(m), narrow(n), narrow(k), Real{type_, alpha},
                  a.address, a.offset, a.leading_dimension, narrow(a.transposed ? 1 : 0), b.address,
                  b.offset, b.leading_dimension, narrow(b.transposed ? 0 : 1),
                  narrow(accumulate ? 1 : 0), c.address, c.offset, c.leading_dimension);
  }

 private:
  Type type_;
  TiledShape shape_;
  LazyKernel multiply_;
};

}  // namespace

std::unique_ptr<Kernels> make_packed_kernels(Context& context, Type type) {
  return std::make_unique<PackedKernels>(context, type);
}

std::unique_ptr<Kernels> make_tiled_kernels(Context& context, Type type) {
  return std::make_unique<TiledKernels>(context, type);
}

}  // namespace tessera::opencl
