// A product of matrices, and the boxes into which it is cut. Both are plain data.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"

namespace tessera {

// The terms A(i, p) B(p, j) with i in `rows`, j in `columns` and p in `depth`.
struct Box {
  Range rows;
  Range columns;
  Range depth;

  [[nodiscard]] double flops() const {
    return 2.0 * static_cast<double>(rows.count) * static_cast<double>(columns.count) *
           static_cast<double>(depth.count);
  }
  [[nodiscard]] bool empty() const {
    return rows.count <= 0 || columns.count <= 0 || depth.count <= 0;
  }
};

enum class Activation : std::uint8_t { none, relu, gelu };

// What the commit adds and applies. The biases are of the type of the sums.
struct Epilogue {
  const std::byte* row_bias = nullptr;
  const std::byte* column_bias = nullptr;
  Activation activation = Activation::none;

  [[nodiscard]] bool any() const {
    return row_bias != nullptr || column_bias != nullptr || activation != Activation::none;
  }
};

enum class Formula : std::uint8_t {
  general,             // C = alpha A B + beta C
  triangular_product,  // C = alpha A B, where A is C and B is triangular
  triangular_solve,    // C = alpha A inv(B), likewise
};

// The order in which the columns can be done in place: a solve needs those that are done, and a
// product those not yet overwritten.
inline bool goes_rightwards(Formula formula, const Matrix& triangle) {
  return (formula == Formula::triangular_solve) == triangle.is_upper();
}

// The C of a general product is not a transposed view; `upright` sees to that.
struct Product {
  Matrix a;
  Matrix b;
  Matrix c;
  Scalar alpha = 1;
  Scalar beta = 0;
  // Others add to the same elements of C, so the sum must be formed apart and then added.
  bool partial = false;
  Epilogue epilogue = {};
  Formula formula = Formula::general;

  [[nodiscard]] Type type() const { return a.type; }
  [[nodiscard]] bool is_batch() const { return c.items.count > 1; }
  // The columns of a batch are those of its items, one after the other.
  [[nodiscard]] Box box() const {
    return {{0, c.rows()}, {0, c.columns() * c.items.count}, {0, a.columns()}};
  }

  // The real product that a kernel runs for a box. A complex one is twice as tall and twice as
  // deep.
  [[nodiscard]] Box work(const Box& box) const {
    const Index parts = parts_of(type());
    return {{0, parts * box.rows.count}, box.columns, {0, parts * box.depth.count}};
  }
  [[nodiscard]] Box work() const { return work(box()); }

  // GEMM kernels are real, so a complex alpha waits for the commit.
  [[nodiscard]] bool defers_alpha() const {
    return formula == Formula::general && alpha.imag() != 0;
  }
  [[nodiscard]] Scalar kernel_alpha() const { return defers_alpha() ? 1 : alpha; }
  [[nodiscard]] Scalar commit_alpha() const { return defers_alpha() ? alpha : 1; }

  // Whether C is simply the sum plus beta C, everywhere.
  [[nodiscard]] bool has_plain_result() const {
    return c.structure == Structure::general && !is_half(c.type) && !epilogue.any();
  }
  // Whether the host cannot form it in place, step by step. An epilogue or a rounding must come
  // once, after the last step; a batch has only one.
  [[nodiscard]] bool needs_sum_apart() const {
    return partial || (!c.items.of_a_batch() && (epilogue.any() || is_half(c.type)));
  }
  [[nodiscard]] Index sum_column_bytes() const { return c.rows() * size_of(sum_of(c.type)); }
  [[nodiscard]] Index sum_bytes() const { return sum_column_bytes() * box().columns.count; }

  // What is left to do once C has been scaled by beta.
  [[nodiscard]] Product as_partial() const { return {a, b, c, alpha, 1, true}; }
  // With a transposed C, the same as C' = B' A'.
  [[nodiscard]] Product upright() const;
  // The product that forms this one's sum at that address.
  [[nodiscard]] Product into_sum(std::byte* sum) const;
  // A batch can be cut only between items.
  [[nodiscard]] Product part(const Box& box) const;
  [[nodiscard]] Product item(Index index) const;
  // Of a triangular product or solve: a box off the diagonal, as a general product.
  [[nodiscard]] Product term(const Box& box, Scalar factor, Scalar old_factor) const;
};

// Calls `each` for the two halves of a general product.
template <class Each>
void in_halves(const Product& product, Range Box::* side, Each each) {
  Box box = product.box();
  const Index extent = (box.*side).count;
  box.*side = {0, extent / 2};
  each(product.part(box));
  box.*side = {extent / 2, extent - extent / 2};
  Product rest = product.part(box);
  if (side == &Box::depth) rest.beta = 1;
  each(rest);
}

}  // namespace tessera
