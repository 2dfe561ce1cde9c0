// An OpenCL device in one memory mode: joins its queues, its memory and its kernels.
#pragma once

#include <optional>

#include "backends/opencl/kernels_elementwise.hpp"
#include "backends/opencl/parameters.hpp"
#include "backends/opencl/tuning.hpp"
#include "sys/lanes.hpp"

namespace tessera::opencl {

class OpenclDevice final : public Device {
 public:
  OpenclDevice(std::shared_ptr<Context> context, MemoryMode mode, const OpenOptions& open_options);
  ~OpenclDevice() override;
  void operator delete(OpenclDevice* self, std::destroying_delete_t) {
    self->context_->guard().when_safe([self] { close(self); });
  }

  [[nodiscard]] const DeviceInfo& info() const override { return context_->info(); }
  [[nodiscard]] MemoryMode memory_mode() const override { return mode_; }
  [[nodiscard]] SvmLevel svm_in_use() const override { return memory_->level(); }
  [[nodiscard]] std::vector<Family> families(Type type) const override;
  [[nodiscard]] std::string tuning(Type type) const override { return tuning_[type]; }
  [[nodiscard]] Footprint footprint(const Product& tile, Family family) const override;
  [[nodiscard]] Footprint forms(const Product& tile, Family family) const override;
  std::shared_ptr<const Program> compile(const std::string& source,
                                         const std::string& name) override;
  std::unique_ptr<Buffer> allocate(Index bytes) override;
  std::unique_ptr<SharedBuffer> allocate_shared(Index bytes) override;
  [[nodiscard]] bool is_silent() const override { return context_->guard().is_closed(); }
  bool revive() override { return context_->guard().reopen(); }
  void submit(const Command& command, CompletionSink& sink) override {
    lanes_->submit(command, sink);
  }

 private:
  static void close(OpenclDevice* self);
  // Panels of B are those of its transpose. A plain tile keeps the order in which it is stored.
  static Matrix source_of(const Product& tile, Role role) {
    return role == role_a ? tile.a : tile.b.transpose();
  }
  [[nodiscard]] bool has_matrix_cores(Type type) const {
    return matrix_cores_[type] && matrix_cores_[type]->works();
  }
  // Any other kernel gets halves widened.
  [[nodiscard]] bool takes_halves(Family family, Type type) const {
    return family == Family::matrix_core && is_half(type) && has_matrix_cores(type);
  }
  [[nodiscard]] Kernels& kernels(Family family, Type type) const;
  [[nodiscard]] TileForm form_of(Family family, Type type, Role role) const;
  [[nodiscard]] std::optional<Operand> in_place(const Matrix& matrix, Family family) const;
  void execute(const Command& command, Completion& completion);
  void upload(const Command& command, Completion& completion);
  void compute(const Command& command);
  void download(const Command& command, Completion& completion);
  [[nodiscard]] Memory::Taker guarded_taker(Memory::Taker write,
                                            std::optional<Index> whole_bytes) const;
  void pack(Lane lane, Family family, const Matrix& source, const Operand& from, TileForm form,
            const Address& to);

  [[nodiscard]] Located locate(const Matrix& view, const Place& place) const;
  void execute_step(const Command& command, Completion& completion);
  void download_tile(const BoundStep& bound, Completion& completion);
  void multiply_tiles(const BoundStep& bound);
  void compute_step(const BoundStep& bound);
  Exponents exponents_of_input(const BoundStep& bound, std::size_t input);
  bool compute_above(int floor, const BoundStep& bound);

  std::shared_ptr<Context> context_;
  ThreadPool& pool_;
  MemoryMode mode_;
  std::vector<cl::CommandQueue> queues_;  // one for each lane
  std::unique_ptr<Memory> memory_;
  PerReal<std::array<std::unique_ptr<Kernels>, family_names.size()>> kernels_;
  PerKernelType<std::unique_ptr<Kernels>> matrix_cores_;
  PerKernelType<std::string> tuning_;
  std::unique_ptr<TriangularKernels> triangular_;
  std::optional<ElementwiseKernels> elementwise_;
  std::mutex packing_;  // two lanes do it
  std::unique_ptr<Lanes> lanes_;
};

}  // namespace tessera::opencl
