// Runs a grid: block after block, and in each the warps in turn from one barrier to the next.
//
// The order cannot hide a race, since memory remembers every access since the last barrier.
#include <utility>

#include "machine.hpp"

namespace ptx {
namespace {

constexpr std::size_t ended = ~std::size_t{0};
// NaN as f64, as f32 and as two halves.
constexpr Bits never_written = 0x7ff8dead7fff7fff;

// Lanes by the instruction that they are at.
using Paths = std::map<std::size_t, Mask>;

class Launch {
 public:
  Launch(const Kernel& kernel, const Grid& grid, const std::vector<Argument>& arguments)
      : code_(*kernel.code),
        grid_(grid),
        threads_(grid.block[0] * grid.block[1] * grid.block[2]),
        memory_(kernel, arguments, threads_) {
    // Kept for the next launch, since fresh pages would cost more than most kernels.
    thread_local std::vector<Row> registers;
    Row poison;
    poison.fill(never_written);
    registers.assign((threads_ + lanes - 1) / lanes * code_.slots, poison);
    for (std::size_t first = 0; first < threads_; first += lanes) {
      const std::size_t count = std::min<std::size_t>(lanes, threads_ - first);
      warps_.push_back({memory_, multiply_adds_, static_cast<int>(first),
                        all_lanes >> (lanes - count), &registers[first / lanes * code_.slots]});
      set_constants(warps_.back());
    }
  }

  MultiplyAdds run() {
    auto& [x, y, z] = block_;
    try {
      for (z = 0; z < grid_.blocks[2]; ++z) {
        for (y = 0; y < grid_.blocks[1]; ++y) {
          for (x = 0; x < grid_.blocks[0]; ++x) run_block();
        }
      }
    } catch (const Error& error) {
      throw Error(std::string(error.what()) + " (kernel " + code_.name + ", line " +
                  std::to_string(line_) + ", block " + std::to_string(x) + ',' + std::to_string(y) +
                  ',' + std::to_string(z) + ')');
    }
    return multiply_adds_;
  }

 private:
  void set_constants(const Warp& warp) const {
    for (const auto& [value, slot] : code_.constants) warp[slot].fill(value);
    for (int lane = 0; lane < lanes; ++lane) {
      std::size_t rest = warp.first_thread + lane;
      for (Slot axis = 0; axis < 3; ++axis) {
        warp[thread_id + axis][lane] = rest % grid_.block[axis];
        rest /= grid_.block[axis];
        warp[block_size + axis][lane] = grid_.block[axis];
        warp[grid_size + axis][lane] = warp[block_count + axis][lane] = grid_.blocks[axis];
        warp[first_block + axis][lane] = 0;
        warp[global_offset + axis][lane] = grid_.offset[axis];
      }
      warp[lane_id][lane] = lane;
    }
  }

  void run_block() {
    memory_.begin_block();
    for (const Warp& warp : warps_) {
      for (Slot axis = 0; axis < 3; ++axis) warp[block_id + axis].fill(block_[axis]);
    }
    for (std::size_t from = 0;;) {
      const std::size_t barrier = advance(warps_[0], from);
      for (std::size_t index = 1; index < warps_.size(); ++index) {
        const std::size_t other = advance(warps_[index], from);
        if (other != barrier) diverge(std::min(barrier, other));
      }
      if (barrier == ended) break;
      memory_.begin_epoch();
      from = barrier + 1;
    }
    for (const Warp& warp : warps_) {
      if (!warp.copies.empty()) throw Error("unfinished copy: a thread ends before its cp.async");
    }
  }

  [[noreturn]] void diverge(std::size_t at) {
    line_ = code_.instructions[at].line;
    throw Error(code_.instructions[at].flow == Flow::barrier
                    ? "divergence: not all threads of the block reach this barrier"
                    : "divergence: not all lanes of the warp reach this instruction");
  }

  // Returns the barrier at which the warp stops. Lanes that have parted meet again because those
  // that are furthest behind go first.
  std::size_t advance(Warp& warp, std::size_t from) {
    Paths ready{{from, warp.threads}};
    Paths waiting;
    while (!ready.empty()) {
      auto [at, mask] = std::pair<std::size_t, Mask>(*ready.begin());
      ready.erase(ready.begin());
      while (mask != 0 && (ready.empty() || at < ready.begin()->first)) {
        const Instruction& instruction = code_.instructions[at];
        line_ = instruction.line;
        if (instruction.flow >= Flow::whole_warp && mask != warp.threads) {
          waiting[at] |= std::exchange(mask, 0);
          if (waiting[at] != warp.threads) break;
          mask = warp.threads;
          waiting.erase(at);
        }
        const Mask active = mask & allowed(warp, instruction);
        const std::size_t here = at++;
        if (active == 0) continue;
        switch (instruction.flow) {
          case Flow::plain:
            instruction.action(warp, active);
            break;
          case Flow::branch:
            if (active == mask) {
              at = instruction.target;
            } else {
              ready[instruction.target] |= active;
              mask ^= active;
            }
            break;
          case Flow::exit:
            mask ^= active;
            break;
          case Flow::whole_warp:
            if (active != all_lanes) diverge(here);
            instruction.action(warp, active);
            break;
          case Flow::barrier:
            if (active != warp.threads) diverge(here);
            return here;
        }
      }
      if (mask != 0) ready[at] |= mask;
    }
    if (!waiting.empty()) diverge(waiting.begin()->first);
    return ended;
  }

  static Mask allowed(const Warp& warp, const Instruction& instruction) {
    if (!instruction.guard) return all_lanes;
    const Row& guard = warp[*instruction.guard];
    Bits mask = 0;
    for (int lane = 0; lane < lanes; ++lane) mask |= (guard[lane] & 1) << lane;
    return static_cast<Mask>(instruction.negated ? ~mask : mask);
  }

  const Code& code_;
  Grid grid_;
  std::size_t threads_;
  Memory memory_;
  MultiplyAdds multiply_adds_;
  std::vector<Warp> warps_;
  std::array<std::size_t, 3> block_{};
  int line_ = 0;
};

}  // namespace

MultiplyAdds run(const Kernel& kernel, const Grid& grid, const std::vector<Argument>& arguments) {
  return Launch(kernel, grid, arguments).run();
}

}  // namespace ptx
