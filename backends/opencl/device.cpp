// An OpenCL device in one memory mode: joins its queues, its memory and its kernels.
#include <algorithm>
#include <optional>
#include <utility>

#include "backends/opencl/kernels.hpp"
#include "core/lanes.hpp"

namespace tessera::opencl {
namespace {

// Panels of B are those of its transpose. A plain tile keeps the order in which it is stored.
Matrix source_of(const Product& tile, Role role) {
  return role == role_a ? tile.a : tile.b.transpose();
}

// The values of row minus column that the stored triangle has within a tile.
Range stored_band(const Matrix& c) {
  const Range all{-c.columns(), c.rows() + c.columns()};
  if (c.stored_part() != Overlap::some) return all;
  const Index diagonal = c.region.columns.first - c.region.rows.first;
  return c.lower ? Range{diagonal, all.end() - diagonal}
                 : Range{all.first, diagonal + 1 - all.first};
}

Address address_of(const Buffer* buffer) {
  return buffer == nullptr ? Address{} : static_cast<const TileBuffer*>(buffer)->address();
}

class OpenclDevice final : public Device {
 public:
  OpenclDevice(std::shared_ptr<Context> context, MemoryMode mode, const Surroundings& surroundings);
  ~OpenclDevice() override;

  [[nodiscard]] const DeviceInfo& info() const override { return context_->info(); }
  [[nodiscard]] MemoryMode memory_mode() const override { return mode_; }
  [[nodiscard]] SvmLevel svm_in_use() const override { return memory_->level(); }
  [[nodiscard]] std::vector<Family> families(Type type) const override;
  [[nodiscard]] Footprint footprint(const Product& tile, Family family) const override;
  std::unique_ptr<Buffer> allocate(Index bytes) override;
  std::unique_ptr<SharedBuffer> allocate_shared(Index bytes) override;
  void submit(const Command& command, CompletionSink& sink) override {
    lanes_->submit(command, sink);
  }

 private:
  [[nodiscard]] Kernels& kernels(Family family, Type type) const;
  [[nodiscard]] TileForm form_of(Family family, Type type, Role role) const;
  [[nodiscard]] std::optional<Operand> in_place(const Matrix& matrix, Family family) const;
  void execute(const Command& command, Completion& completion);
  void upload(const Command& command, Completion& completion);
  void compute(const Command& command);

  std::shared_ptr<Context> context_;
  MemoryMode mode_;
  std::vector<cl::CommandQueue> queues_;  // one for each lane
  std::unique_ptr<Memory> memory_;
  PerReal<std::array<std::unique_ptr<Kernels>, family_names.size()>> kernels_;
  std::unique_ptr<TriangularKernels> triangular_;
  std::unique_ptr<Lanes> lanes_;
};

OpenclDevice::OpenclDevice(std::shared_ptr<Context> context, MemoryMode mode,
                           const Surroundings& surroundings)
    : context_(std::move(context)), mode_(mode) {
  for (std::size_t lane = 0; lane < lane_count; ++lane) queues_.push_back(context_->make_queue());
  memory_ =
      (mode == MemoryMode::svm ? make_svm_memory : make_copy_memory)(context_, surroundings.crew);
  for (const Type type : real_types) {
    if (!info().has(type)) continue;
    kernels_[type] = {nullptr, make_packed_kernels(*context_, type),
                      make_tiled_kernels(*context_, type), make_clblast_kernels(*context_, type),
                      nullptr};
  }
  triangular_ = make_triangular_kernels(*context_);
  lanes_ = std::make_unique<Lanes>(
      [this](const Command& command, Completion& completion) {
        translating([&] { execute(command, completion); });
      },
      surroundings.core);
}

OpenclDevice::~OpenclDevice() {
  lanes_.reset();
  const auto lock = context_->enter();
  kernels_ = {};
  triangular_.reset();
  memory_.reset();
  queues_.clear();
}

std::vector<Family> OpenclDevice::families(Type type) const {
  if (!info().has(type)) return {};
  std::vector<Family> result{Family::tiled};
  if (info().kind == DeviceKind::cpu) result.insert(result.begin(), Family::packed);
  if (have_clblast()) result.push_back(Family::clblast);
  return result;
}

Kernels& OpenclDevice::kernels(Family family, Type type) const {
  const std::unique_ptr<Kernels>& found = kernels_[type][static_cast<std::size_t>(family)];
  if (!found)
    throw Failure(Fault::device, "it has no {} kernel for {}", name_of(family), name_of(type));
  return *found;
}

TileForm OpenclDevice::form_of(Family family, Type type, Role role) const {
  if (family == Family::triangular) return {.encoding = Encoding::whole};
  TileForm form = kernels(family, type).form(role);
  form.encoding = role == role_a ? Encoding::left : Encoding::right;
  return form;
}

// The matrix where it lies, if the device can use it there.
std::optional<Operand> OpenclDevice::in_place(const Matrix& matrix, Family family) const {
  if (!matrix.is_plain() || matrix.items.of_a_batch() || family == Family::triangular)
    return std::nullopt;
  Operand operand{{}, 0, matrix.leading_dimension, matrix.transposed};
  const auto* home = static_cast<const HomeBuffer*>(matrix.home);
  if (home != nullptr && &home->context() == context_.get()) {
    operand.address = home->address();
    operand.offset = (matrix.data - home->data()) / size_of(matrix.type);
  } else if (memory_->level() == SvmLevel::system) {
    operand.address.pointer = matrix.data;
  } else {
    return std::nullopt;
  }
  return kernels(family, matrix.type).reaches(operand.address) ? std::optional(operand)
                                                               : std::nullopt;
}

Footprint OpenclDevice::footprint(const Product& tile, Family family) const {
  Footprint bytes{};
  for (const Role role : {role_a, role_b}) {
    const Matrix source = source_of(tile, role);
    const TileForm form = form_of(family, tile.type(), role);
    if (!form.plain() || !in_place(source, family)) bytes[role] = TileCopy(source, form).bytes();
  }
  // The old C is the checkpoint from which a failed chain is redone, so a device writes in place
  // only where that is dead, and never in the caller's own memory.
  const std::optional<Operand> c = in_place(tile.c, family);
  const bool overwrites =
      c && c->address.bytes > 0 && tile.beta == 0.0 && tile.has_plain_result() && !tile.partial;
  bytes[role_c] = overwrites ? 0 : tile.sum_bytes();
  if (family != Family::triangular)
    bytes[role_scratch] = kernels(family, tile.type()).scratch_bytes(tile.item(0).work());
  return bytes;
}

std::unique_ptr<Buffer> OpenclDevice::allocate(Index bytes) {
  const auto lock = context_->enter();
  return translating([&] { return memory_->allocate(bytes); });
}

std::unique_ptr<SharedBuffer> OpenclDevice::allocate_shared(Index bytes) {
  if (bytes > info().max_allocation_bytes) return nullptr;
  // While the device has coarse-grained memory the host cannot copy from it, so every kernel must
  // be able to use it in place.
  const auto misses = [&](const std::unique_ptr<Kernels>& family) {
    return family && !family->reaches({.bytes = bytes});
  };
  if (svm_in_use() == SvmLevel::coarse && std::ranges::any_of(kernels_[Type::f32], misses)) {
    return nullptr;
  }
  try {
    return translating([&] { return memory_->allocate_home(bytes); });
  } catch (const Failure&) {
    return nullptr;
  }
}

void OpenclDevice::execute(const Command& command, Completion& completion) {
  const auto lock = context_->enter();
  const Product& tile = command.task.product;
  try {
    if (command.lane == lane_upload) {
      upload(command, completion);
    } else if (command.lane == lane_compute) {
      compute(command);
    } else {
      memory_->download(queues_[lane_download], address_of(command.buffers[role_c]), tile,
                        completion);
    }
  } catch (...) {
    // What was enqueued before the failure must be over before its memory is given back.
    clFinish(queues_[command.lane]());
    throw;
  }
}

void OpenclDevice::upload(const Command& command, Completion& completion) {
  const Matrix source = source_of(command.task.product, command.role);
  const Family family = command.task.family;
  const TileForm form = form_of(family, source.type, command.role);
  const Address to = address_of(command.buffers[command.role]);
  if (const std::optional<Operand> visible = in_place(source, family)) {
    kernels(family, source.type)
        .pack(queues_[lane_upload], *visible, source.rows(), source.columns(), form, to);
  } else {
    memory_->upload(queues_[lane_upload], TileCopy(source, form), to, completion);
  }
}

void OpenclDevice::compute(const Command& command) {
  const Product& tile = command.task.product;
  const Family family = command.task.family;
  const Box work = tile.item(0).work();
  const auto operand = [&](Role role, const Matrix& matrix) -> Operand {
    if (command.buffers[role] == nullptr) return in_place(matrix, family).value_or(Operand{});
    const Address address = address_of(command.buffers[role]);
    if (role == role_c)
      return {address, 0, work.rows.count, false, work.rows.count * work.columns.count};
    const TileCopy copy(source_of(tile, role), form_of(family, tile.type(), role));
    return {address, 0, copy.leading_dimension(), matrix.transposed, copy.item_stride()};
  };
  const Launch launch{.m = work.rows.count,
                      .n = work.columns.count,
                      .k = work.depth.count,
                      .alpha = tile.kernel_alpha().real(),
                      .accumulate = !command.task.opens,
                      .a = operand(role_a, tile.a),
                      .b = operand(role_b, tile.b),
                      .c = operand(role_c, tile.c),
                      .scratch = address_of(command.buffers[role_scratch]),
                      .items = tile.c.items.count,
                      .parts = parts_of(tile.type()),
                      .wanted = stored_band(tile.c)};
  if (family == Family::triangular) {
    triangular_->run(queues_[lane_compute], tile, launch);
  } else {
    kernels(family, tile.type()).multiply(queues_[lane_compute], launch);
  }
}

}  // namespace

std::vector<std::unique_ptr<Device>> open(const FoundDevice& found,
                                          std::span<const MemoryMode> modes,
                                          const Surroundings& surroundings) {
  return translating([&] {
    const auto context = std::make_shared<Context>(found, surroundings.cache_dir, surroundings.log);
    const auto lock = context->enter();
    std::vector<std::unique_ptr<Device>> devices;
    for (const MemoryMode mode : modes)
      devices.push_back(std::make_unique<OpenclDevice>(context, mode, surroundings));
    return devices;
  });
}

}  // namespace tessera::opencl
