// An interpreter of PTX, which stops at what a GPU would let pass with a wrong result.
//
// It finds races in shared and global memory, accesses that are misaligned or out of bounds, use of
// a copy that is still under way, and barriers or warp-wide instructions that only some threads
// reach. Registers and memory that were never written hold NaN. The words here are PTX's: shared
// memory is OpenCL's local memory, local memory is its private memory, and a block is a work-group.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace ptx {

// PTX that the interpreter does not know, or a rule that a kernel broke.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// For each operand of a warp-wide instruction, lane after lane, the elements that the lane holds.
// Those of `mma` are A, B transposed, and C, counted down the columns. `ldmatrix` has one, which
// counts along the rows that lanes 0, 1, 2... name.
using Layouts = std::vector<std::vector<int>>;

enum class Space : std::uint8_t { parameter, global, shared, local, generic };

struct Parameter {
  std::size_t bytes = 0;
  Space points_to = Space::parameter;  // which stands for a value
  std::size_t alignment = 1;           // of what it points to
};

struct Code;

struct Kernel {
  std::vector<Parameter> parameters;
  std::array<std::size_t, 3> required_block{};  // zeros for any
  std::shared_ptr<const Code> code;
};

// The kernels by name. The layouts are by opcode, with all its modifiers.
std::map<std::string, Kernel> parse(const std::string& text,
                                    const std::map<std::string, Layouts>& layouts = {});

struct Argument {
  std::vector<std::byte> value;
  // For a pointer: the whole allocation, and the place in it. One to shared memory has only a size.
  std::byte* memory = nullptr;
  std::size_t bytes = 0;
  std::size_t offset = 0;
};

struct Grid {
  std::array<std::size_t, 3> blocks{1, 1, 1};
  std::array<std::size_t, 3> block{1, 1, 1};
  std::array<std::size_t, 3> offset{};
};

struct MultiplyAdds {
  std::int64_t by_fma = 0;
  std::int64_t by_mma = 0;
};

MultiplyAdds run(const Kernel& kernel, const Grid& grid, const std::vector<Argument>& arguments);

}  // namespace ptx
