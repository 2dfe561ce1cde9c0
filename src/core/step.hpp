// Work on tiles that stay on their device: steps, the chains that they form, and operations.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.hpp"
#include "core/product.hpp"

namespace tessera {

// With X and Y the inputs and C the output. An input with one row or column is repeated.
enum class Kernel : std::uint8_t {
  none,        // only has its inputs brought
  multiply,    // C = alpha X Y, plus C if it accumulates. Alpha is real.
  substitute,  // C = C inv(X), for a triangular X of at most `largest_triangle` columns
  swap_rows,   // For each pivot X(i), rows i and X(i) of C change places; last first if alpha < 0.
  add,         // C = alpha X + beta Y, or alpha X, or with no input alpha
  hadamard,    // C = alpha X Y, element by element
  divide,      // C = X / alpha
  reduce,      // C(i) = the fold of row i of X, and of C(i) if it accumulates
  custom,      // the caller's own kernel
  // On the host only:
  cholesky,         // the lower triangle of C = L, where C = L L'
  lu,               // C = L \ U of a panel. It writes the pivots.
  require_regular,  // fails if an LU has met a zero pivot
  // Checks that C = alpha X Y, or else makes it so and fails. X and Y span many tiles, and come
  // after the inputs. Beta is the rounding that an input may have had.
  check,
  // Made by the runtime:
  copy,       // C = X as it is stored, or in the form that the family wants for the role
  to_device,  // hands a home that is not coherent over
  to_host,
};

enum class Reduction : std::uint8_t { sum, magnitudes, largest, length };

// The first column, from 1, at which a factorisation met a pivot that it cannot use; else 0.
using LapackInfo = std::atomic<Index>;

// A pivot is a row of the whole matrix, from 0. Pivots travel as the bits of an f32 matrix.
using Pivot = std::int32_t;

class Device;

// The caller's kernel, compiled for one device.
class Program {
 public:
  virtual ~Program() = default;
  [[nodiscard]] virtual const Device& device() const = 0;
  // The names of its parameters' types; empty texts if the driver does not tell.
  [[nodiscard]] virtual std::vector<std::string> parameters() const = 0;
};

struct CustomCall {
  std::vector<std::shared_ptr<const Program>> programs;
  std::vector<std::vector<std::byte>> arguments;

  [[nodiscard]] const Program* program_for(const Device& device) const {
    for (const auto& program : programs) {
      if (&program->device() == &device) return program.get();
    }
    return nullptr;
  }
};

inline constexpr std::size_t most_inputs = 4;

// One kernel on views that each lie within one tile.
struct Step {
  Kernel kernel = Kernel::none;
  Matrix output = {};
  std::array<Matrix, most_inputs> operands = {};
  std::size_t input_count = 0;
  Scalar alpha = 1;
  Scalar beta = 0;
  bool accumulates = false;
  Reduction fold = Reduction::sum;
  LapackInfo* info = nullptr;
  Pivot* pivots = nullptr;
  const CustomCall* custom = nullptr;

  static Step of(Kernel kernel, const Matrix& output, std::initializer_list<Matrix> inputs = {},
                 Scalar alpha = 1, Scalar beta = 0);
  // C = alpha A B, plus C if it accumulates. C may be a transposed view.
  static Step product(double alpha, const Matrix& a, const Matrix& b, const Matrix& c,
                      bool accumulates);

  [[nodiscard]] std::span<const Matrix> inputs() const { return {operands.data(), input_count}; }
  // Of `multiply` and `substitute`.
  [[nodiscard]] Product as_product() const;
  // f64 if any view needs it, else f32.
  [[nodiscard]] Type arithmetic() const;
  [[nodiscard]] double flops() const;
};

// The real flops of an LU of that matrix.
double lu_flops(const Matrix& a);

// Takes the steps of a stage, in their order.
using Emit = FunctionRef<void(const Step&)>;

// The steps that make one new version of one tile, on one device. They come in stages, which are
// made only when their turn comes. A view of the chain's own tile means what it has made so far.
struct TileChain {
  std::optional<Matrix> tile = std::nullopt;  // a chain without one only moves its inputs
  bool updates = false;                       // it starts from the tile's old elements
  Index stages = 1;                           // 0 leaves the chain out
  bool ends_on_host = false;                  // its last stage
  // Chains with the same number go to one device and take each stage together, to share inputs.
  Index group = -1;
  Index group_size = 1;
  std::optional<std::size_t> device = std::nullopt;
};

// As a device's number.
inline constexpr std::size_t the_host = SIZE_MAX;

// The result is as if the chains ran one after the other. Neither function allocates, so the host
// can run them when it has no memory left.
struct TileOperation {
  Index chains = 0;
  std::function<TileChain(Index chain)> chain;
  std::function<void(Index chain, Index stage, Emit emit)> stage;
};

}  // namespace tessera
