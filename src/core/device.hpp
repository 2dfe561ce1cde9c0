// The contract between the runtime and a backend.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/float_mode.hpp"
#include "core/host_blas.hpp"
#include "core/specials.hpp"
#include "core/step.hpp"

namespace tessera {

enum class DeviceKind : std::uint8_t { host, cpu, gpu, accelerator };
enum class SvmLevel : std::uint8_t { none, coarse, fine, system };
enum class MemoryMode : std::uint8_t { host, copy, svm };
// What matrix cores may do with f32: nothing that rounds an input, split it, or round it to tf32.
enum class Precision : std::uint8_t { strict, compensated, tf32 };

constexpr std::string_view name_of(DeviceKind kind) {
  return std::array{"host", "cpu", "gpu", "accelerator"}[static_cast<std::size_t>(kind)];
}
constexpr std::string_view name_of(SvmLevel level) {
  return std::array{"none", "coarse", "fine", "system"}[static_cast<std::size_t>(level)];
}
constexpr std::string_view name_of(MemoryMode mode) {
  return std::array{"host", "copy", "svm"}[static_cast<std::size_t>(mode)];
}
constexpr std::string_view name_of(Precision precision) {
  return std::array{"strict", "compensated", "tf32"}[static_cast<std::size_t>(precision)];
}

// Any but the first keeps a device from getting work.
enum class DeviceState : std::uint8_t { working, removed, failed, silent, wrong };

constexpr std::string_view name_of(DeviceState state) {
  return std::array{"working", "removed", "failed", "silent",
                    "wrong"}[static_cast<std::size_t>(state)];
}

inline std::string pci_address(unsigned domain, unsigned bus, unsigned slot, unsigned function) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function);
}

struct DeviceInfo {
  std::string id;  // "host", or "PLATFORM:DEVICE"
  std::string platform;
  std::string name;
  std::string vendor;
  std::string driver;
  // UUID and PCI address, where known. Two devices that have one in common are the same hardware.
  std::vector<std::string> addresses;
  // Where it is plugged in, as `pci_address` writes that or without the domain; empty if not known.
  std::string pci;
  std::string defect;  // why the device cannot be used; empty if it can
  DeviceKind kind = DeviceKind::gpu;
  Index compute_units = 1;
  Index memory_bytes = 0;
  Index max_allocation_bytes = 0;
  Index max_depth = 16384;  // of one task along k
  bool fp16 = false;
  bool fp64 = true;
  bool flushes_f32 = false;  // it may take subnormal numbers for zero in single precision
  bool shares_host_memory = false;
  SvmLevel svm = SvmLevel::none;
  // For a CPU device: the flop/s of one vector multiply-add per core and cycle. Otherwise 0.
  PerReal<double> nominal_rate;
  // What decides the design of its kernels.
  std::string architecture;  // such as "sm_90"; empty if not known
  bool emulates_matrix_cores = false;
  Index local_bytes = 0;
  Index most_group_items = 1;
  Precision precision = Precision::strict;

  [[nodiscard]] std::string platform_index() const { return id.substr(0, id.find(':')); }
  [[nodiscard]] bool has(Type type) const { return real_of(type) != Type::f64 || fp64; }
  // The relative error that its kernels may give an input of that type.
  [[nodiscard]] double input_rounding(Type type) const {
    return real_of(type) != Type::f32 || is_half(type) || precision == Precision::strict ? 0
           : precision == Precision::tf32                                                ? 0x1p-10
                                                                                         : 0x1p-21;
  }
  [[nodiscard]] bool is_host() const { return kind == DeviceKind::host; }
  [[nodiscard]] bool runs_on_host_cores() const { return is_host() || kind == DeviceKind::cpu; }
};

// A device's memory for one tile. Destroying it releases the memory.
class Buffer {
 public:
  virtual ~Buffer() = default;
};

// Memory for a whole matrix, which both the host and one device can address.
class SharedBuffer {
 public:
  virtual ~SharedBuffer() = default;

  [[nodiscard]] virtual std::byte* data() const = 0;
  // Whether both sides may use it at once. If not, it must be handed from one to the other.
  [[nodiscard]] virtual bool coherent() const = 0;
  // Both block.
  virtual void to_host() = 0;
  virtual void to_device() = 0;
};

// A download of at most this many bytes commits all of its columns or none, and a longer one never
// stops inside an item of a batch.
inline constexpr Index whole_commit_bytes = Index{4} << 20;
// The largest edge of a diagonal tile of TRMM or TRSM on an OpenCL device.
inline constexpr Index largest_triangle = 192;

// What a task needs in a device's memory.
enum Role : std::uint8_t { role_a, role_b, role_c, role_scratch, role_count };

// The bytes for each role; 0 for an operand that the device uses where it lies.
using Footprint = std::array<Index, role_count>;

// A device's three kinds of work, which run at the same time as each other.
enum Lane : std::uint8_t { lane_upload, lane_compute, lane_download, lane_count };

// Where a step finds one of its views. Without a buffer it lies at its own address.
struct Place {
  Buffer* buffer = nullptr;
  Index offset = 0;  // in elements
  Index leading_dimension = 0;
  bool formed = false;  // the buffer holds just this view, in the form that the family wants
};

// A step with its memory. On the upload and download lanes it is a copy from or to a view's
// address.
struct BoundStep {
  Step step;
  Family family = Family::elementwise;
  Role role = role_c;  // of a copy: the operand whose form it makes, or C for none
  std::array<Place, most_inputs> inputs = {};
  Place output = {};
  Buffer* scratch = nullptr;
  bool all_or_nothing = false;  // of a download
};

// Upload: fill the buffer of `role`. Compute: run the task. Download: commit the buffer of C.
struct Command {
  std::uint64_t ticket = 0;
  Lane lane = lane_compute;
  Role role = role_a;
  Task task = {};
  std::array<Buffer*, role_count> buffers{};
  std::shared_ptr<const BoundStep> step = nullptr;  // if set, it is what the command does
  double expected_seconds = 2;                      // from which its deadline follows
  bool all_or_nothing = false;                      // of a download
  // If set, all of the chain's sum is to be formed, and checked against this before it is
  // committed.
  std::shared_ptr<const Product> checked = nullptr;
  FloatMode mode = {};  // the caller's, which holds for all that the host computes
  std::optional<int> below_unknowns = std::nullopt;  // of a solve: see subnormals.hpp
  HostBlas blas = {};
};

struct Completion {
  std::uint64_t ticket = 0;
  bool failed = false;
  Fault fault = Fault::device;  // if it failed
  std::string error;
  double seconds = 0;
  double map_seconds = 0;  // the part of `seconds` spent mapping and unmapping
  Index bytes = 0;         // copied between the host's memory and the device's
  // The leading columns of the tile that a download wrote, even if it then failed.
  Index columns_committed = 0;
  Index elements_written = 0;  // the same of a step
  SpecialsMet specials = {};   // where it wrote to C
  // Its numbers are too small for the way in which the device treats subnormal ones. That is no
  // failure, but nothing is committed, and the chain has to be done elsewhere.
  bool declined = false;

  void fail(const std::exception& cause) noexcept {
    const auto* failure = dynamic_cast<const Failure*>(&cause);
    failed = true;
    if (failure != nullptr) fault = failure->fault();
    const bool starved = dynamic_cast<const std::bad_alloc*>(&cause) != nullptr;
    if (starved) fault = Fault::host_memory;
    try {
      error = starved ? "no host memory" : cause.what();
    } catch (const std::bad_alloc&) {
      error = "no memory";  // short enough to need none
    }
  }
};

class CompletionSink {
 public:
  virtual void complete(const Completion& completion) noexcept = 0;

 protected:
  ~CompletionSink() = default;
};

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] virtual MemoryMode memory_mode() const = 0;
  // The level that this device's memory mode makes use of.
  [[nodiscard]] virtual SvmLevel svm_in_use() const { return SvmLevel::none; }

  // The kernel families that may serve a type, the likeliest winner first.
  [[nodiscard]] virtual std::vector<Family> families(Type type) const = 0;
  // What sets its kernels for a type apart from the default ones; empty if nothing does.
  [[nodiscard]] virtual std::string tuning(Type /*type*/) const { return {}; }
  // Never smaller for a larger tile of the same product.
  [[nodiscard]] virtual Footprint footprint(const Product& tile, Family family) const = 0;

  // For a product of tiles that lie in its memory as they are stored: the bytes of the forms in
  // which the family needs A and B, 0 if it takes them as they are, and those of its scratch.
  [[nodiscard]] virtual Footprint forms(const Product& /*tile*/, Family /*family*/) const {
    return {};
  }
  // Null for a device that runs no OpenCL. Throws with the compiler's log.
  virtual std::shared_ptr<const Program> compile(const std::string& /*source*/,
                                                 const std::string& /*name*/) {
    return nullptr;
  }

  virtual std::unique_ptr<Buffer> allocate(Index bytes) = 0;
  // Null if the device shares no memory with the host, or not that much.
  virtual std::unique_ptr<SharedBuffer> allocate_shared(Index /*bytes*/) { return nullptr; }

  // Whether it has been given up for its silence. All commands then fail, until it is revived.
  [[nodiscard]] virtual bool is_silent() const { return false; }
  // False if it still has not answered.
  virtual bool revive() { return true; }

  // Returns at once. Exactly one completion follows, success or failure, never from inside this
  // call. The commands of one lane run in order.
  virtual void submit(const Command& command, CompletionSink& sink) = 0;
};

}  // namespace tessera
