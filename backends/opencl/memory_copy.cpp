// Copy mode: tiles are buffer objects, written and read in chunks through pinned staging.
#include <algorithm>
#include <optional>
#include <utility>

#include "backends/opencl/memory.hpp"
#include "backends/opencl/staging.hpp"
#include "backends/opencl/staging_chunks.hpp"
#include "sys/host_memory.hpp"

namespace tessera::opencl {
namespace {

class ObjectBuffer final : public TileBuffer {
 public:
  ObjectBuffer(const Context& context, Index bytes) : context_(context), bytes_(bytes) {
    const auto size = static_cast<std::size_t>(bytes);
    if (context.info().kind != DeviceKind::cpu || !context.is_pocl()) {
      object_ = cl::Buffer(context.handle(), CL_MEM_READ_WRITE, size);
      return;
    }
    // PoCL would take it from the heap: in small pages, which stay with the process when
    // it is freed.
    pages_ = allocate_host(bytes);
    object_ =
        cl::Buffer(context.handle(), CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, pages_.get());
  }
  ~ObjectBuffer() override {
    const auto lock = context_.enter();
    const cl::Buffer released = std::move(object_);
  }

  void operator delete(ObjectBuffer* self, std::destroying_delete_t) {
    self->context_.release(self);
  }

  [[nodiscard]] Address address() const override { return {object_(), nullptr, bytes_}; }

 private:
  const Context& context_;
  Index bytes_;
  HostMemory pages_;
  cl::Buffer object_;
};

class CopyMemory final : public Memory {
 public:
  CopyMemory(std::shared_ptr<Context> context, ThreadPool& pool)
      : context_(std::move(context)), pool_(pool) {}

  [[nodiscard]] SvmLevel level() const override { return SvmLevel::none; }
  std::unique_ptr<TileBuffer> allocate(Index bytes) override {
    return std::make_unique<ObjectBuffer>(*context_, bytes);
  }
  std::unique_ptr<HomeBuffer> allocate_home(Index /*bytes*/) override { return nullptr; }

  void upload(const cl::CommandQueue& queue, const TileCopy& tile, const Address& to,
              Completion& completion) override {
    StagingRing& ring = ring_for(inward_, queue);
    Index chunk = 0;
    for (const Range units :
         staging_chunks(tile.units(), tile.units_within(StagingRing::slot_bytes), has_link())) {
      const Index offset = tile.byte_offset(units.first);
      const Index bytes = tile.byte_offset(units.end()) - offset;
      std::byte* slot = ring.wait_for(chunk, bytes);
      context_->guard().pass([&] { tile.gather(units, slot, pool_); });
      ring.start_write(chunk++, to.object, offset, bytes);
      completion.bytes += bytes;
    }
    ring.drain();
  }

  void download(const cl::CommandQueue& queue, const Address& from, Index bytes, Index unit,
                const Taker& take, Completion& completion) override {
    StagingRing& ring = ring_for(outward_, queue);
    const std::vector<Range> groups =
        staging_chunks(ceil_div(bytes, unit), StagingRing::slot_bytes / unit,
                       has_link() && bytes > StagingRing::slot_bytes);
    const Index chunks = std::ssize(groups);
    const auto piece = [&](Index chunk) {
      const Range units = groups[static_cast<std::size_t>(chunk)];
      return Range{units.first * unit, std::min(units.count * unit, bytes - units.first * unit)};
    };
    for (Index started = 0, chunk = 0; chunk < chunks; ++chunk) {
      for (; started < std::min(chunks, chunk + StagingRing::slot_count); ++started)
        ring.start_read(started, from.object, piece(started).first, piece(started).count);
      take(ring.wait_for(chunk, piece(chunk).count), piece(chunk));
      completion.bytes += piece(chunk).count;
    }
  }

 private:
  // On a CPU the same cores do both copies, so smaller chunks would gain nothing.
  [[nodiscard]] bool has_link() const { return !context_->info().runs_on_host_cores(); }

  StagingRing& ring_for(std::optional<StagingRing>& ring, const cl::CommandQueue& queue) const {
    if (!ring) ring.emplace(context_->handle(), queue);
    ring->forget_failures();
    return *ring;
  }

  std::shared_ptr<Context> context_;
  ThreadPool& pool_;
  std::optional<StagingRing> inward_;
  std::optional<StagingRing> outward_;
};

}  // namespace

std::unique_ptr<Memory> make_copy_memory(std::shared_ptr<Context> context, ThreadPool& pool) {
  return std::make_unique<CopyMemory>(std::move(context), pool);
}

}  // namespace tessera::opencl
