// Multiplies the matrices of `tessera gemm`: at once, or in blocks where memory is short.
#pragma once

#include <fmt/core.h>
#include <tessera/tessera.hpp>

#include <cstdint>
#include <optional>
#include <string>

#include "commands/gemm.hpp"
#include "formats/dense.hpp"
#include "formats/output_file.hpp"
#include "terminal/progress.hpp"

namespace tessera::cli {

struct Operand {
  std::string name;
  formats::Dense matrix;
  bool transposed = false;

  [[nodiscard]] std::int64_t rows() const {
    return transposed ? matrix.shape.columns : matrix.shape.rows;
  }
  [[nodiscard]] std::int64_t columns() const {
    return transposed ? matrix.shape.rows : matrix.shape.columns;
  }
  [[nodiscard]] bool is_vector() const { return matrix.shape.rank == 1; }
  [[nodiscard]] std::string in_words() const {
    return fmt::format("{} ({}{})", name, matrix.shape.in_words(),
                       transposed && !is_vector() ? ", transposed" : "");
  }
};

// C = alpha op(A) op(B) + beta C0
struct Product {
  Operand a;
  Operand b;
  std::optional<Operand> c0;
  Scalar alpha;
  Scalar beta;
  formats::Shape shape;
  formats::Element type = formats::Element::f64;    // to which the operands and C are rounded
  formats::Element stored = formats::Element::f64;  // in which C is handed over
  formats::Order order = formats::Order::row_major;

  // A and B are one reading of one file. Flags can give a name two.
  [[nodiscard]] bool has_one_factor() const {
    return a.name == b.name && a.matrix.data == b.matrix.data;
  }
  [[nodiscard]] std::string name() const {
    return fmt::format("the product of {} and {}", a.name, b.name);
  }
};

// Reads the operands, checks that they fit, and finds the shape and the type. Throws InputError.
Product plan_product(const GemmOptions& options, OperandReader& reader);

// The memory that a WholeProduct takes, with the pages of its mapped files.
double bytes_at_once(const Product& product);

// Uses each file's own bytes where they have the product's type.
class WholeProduct {
 public:
  // Converts the operands, and throws InputError for a value that does not fit.
  WholeProduct(const Product& product, const formats::MemoryBudget& budget);

  // Once.
  formats::Dense multiply(const Engine& engine);

 private:
  const Product& product_;
  const formats::MemoryBudget& budget_;
  formats::OwnedDense c_;
  formats::Dense a_;
  formats::Dense b_;
};

// Takes about `bytes` of memory, and gives each byte of C to `put` once. Returns the number of
// block products. C must not be empty.
std::int64_t multiply_in_blocks(const Engine& engine, const Product& product, double bytes,
                                const formats::MemoryBudget& budget, ProgressLine& progress,
                                const formats::OutputFile::Put& put);

}  // namespace tessera::cli
