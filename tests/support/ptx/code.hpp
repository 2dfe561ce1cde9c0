// A kernel between parsing and execution: each statement becomes an action on a warp.
#pragma once

#include <bit>
#include <functional>
#include <optional>
#include <string_view>

#include "ptx.hpp"

namespace ptx {

constexpr int lanes = 32;
using Mask = std::uint32_t;
constexpr Mask all_lanes = ~Mask{0};

// A register in each lane. A value is extended to 64 bits as its type asks, when written and read.
using Bits = std::uint64_t;
using Row = std::array<Bits, lanes>;
// A register's number. Special registers come first, and constants have one too.
using Slot = std::uint32_t;

// Each of the first seven has x, y and z. NVIDIA's OpenCL gives its built-ins in %envreg0 to 8.
enum Special : Slot {
  thread_id = 0,
  block_size = 3,
  block_id = 6,
  grid_size = 9,
  first_block = 12,
  global_offset = 15,
  block_count = 18,
  lane_id = 21,
  special_count
};

struct Type {
  char kind = 'b';  // b, u, s or f
  int bits = 64;

  [[nodiscard]] Bits mask() const { return ~Bits{0} >> (64 - bits); }
  [[nodiscard]] Bits sign() const { return kind == 's' ? Bits{1} << (bits - 1) : 0; }
};

class Extension {
 public:
  explicit Extension(Type type) : mask_(type.mask()), sign_(type.sign()) {}
  Bits operator()(Bits value) const { return ((value & mask_) ^ sign_) - sign_; }

 private:
  Bits mask_, sign_;
};

template <class Real>
Real real_of(Bits bits) {
  return std::bit_cast<Real>(
      static_cast<std::conditional_t<sizeof(Real) == 4, std::uint32_t, Bits>>(bits));
}
inline Bits bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
inline Bits bits_of(double value) { return std::bit_cast<Bits>(value); }

inline float value_of_half(Bits half) {
  const Bits size = (half & 0x7fff) << 13;
  const float value =
      real_of<float>((half & 0x7c00) == 0x7c00 ? size | 0x7f800000 : size) * 0x1p112F;
  return (half & 0x8000) != 0 ? -value : value;
}

template <class Visit>
void for_lanes(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

// One register, a vector of them, or the base and the offset of an address.
struct Operand {
  std::vector<Slot> slots;
  Bits offset = 0;
  std::optional<Bits> constant;
};

// Whoever gives a statement its meaning takes the modifiers that it knows. None may be left.
struct Statement {
  std::string opcode;
  std::string name;
  std::vector<std::string> modifiers;
  std::vector<Operand> operands;

  bool take(std::string_view modifier);
  // The first of these that it has; empty if none.
  std::string_view take_any(std::initializer_list<std::string_view> choices);
  // The last modifier.
  Type take_type();
  [[nodiscard]] Slot slot(std::size_t operand) const;
  [[nodiscard]] Bits constant(std::size_t operand) const;
};

struct Warp;
using Action = std::function<void(Warp&, Mask)>;

enum class Flow : std::uint8_t { plain, branch, exit, whole_warp, barrier };

struct Instruction {
  Action action;
  Flow flow = Flow::plain;
  std::optional<Slot> guard;
  bool negated = false;
  std::size_t target = 0;
  int line = 0;
};

struct Variable {
  std::string name;
  Space space = Space::parameter;
  std::size_t bytes = 0;
  std::size_t alignment = 1;
  std::vector<std::byte> initial;
};

struct Code {
  std::string name;
  std::vector<Instruction> instructions;
  std::vector<Variable> variables;  // the parameters first
  Slot slots = special_count;
  std::map<Bits, Slot> constants;
  // By space. Races are told apart in units of this many bytes.
  std::array<std::size_t, 4> smallest_store{16, 16, 16, 16};
};

// Each is empty if the statement is not of its kind.
Action arithmetic_action(Statement& statement);
Action memory_action(Statement& statement, Code& code);
Action matrix_action(Statement& statement, const std::map<std::string, Layouts>& layouts);

}  // namespace ptx
