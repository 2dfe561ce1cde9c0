// A product, the boxes into which it is cut, and the tasks that devices run. All are plain data.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/matrix.hpp"

namespace tessera {

enum class Family : std::uint8_t { blas, packed, tiled, clblast };
inline constexpr std::array<std::string_view, 4> family_names{"blas", "packed", "tiled", "clblast"};

constexpr std::string_view name_of(Family family) {
  return family_names[static_cast<std::size_t>(family)];
}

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

// C = alpha A B + beta C. C is never a transposed view.
struct Product {
  Matrix a;
  Matrix b;
  Matrix c;
  double alpha = 1;
  double beta = 0;
  // Others add to the same elements of C, so the sum must be formed apart and then added.
  bool partial = false;

  [[nodiscard]] Type type() const { return c.type; }
  [[nodiscard]] Box box() const { return {{0, c.rows()}, {0, c.columns()}, {0, a.columns()}}; }

  // What is left to do once C has been scaled by beta.
  [[nodiscard]] Product as_partial() const { return {a, b, c, alpha, 1, true}; }

  [[nodiscard]] Product part(const Box& box) const {
    return {a.block(box.rows, box.depth),
            b.block(box.depth, box.columns),
            c.block(box.rows, box.columns),
            alpha,
            beta,
            partial};
  }
};

// One step along k for one tile of C. The steps of a tile form a chain, which runs on one device:
// the first step starts the sum, and after the last it is committed as C = sum + beta C.
struct Task {
  Product product;
  Family family = Family::blas;
  bool opens = true;
  bool closes = true;
  std::uint64_t chain = 0;  // the same for all steps of a chain, and for no other task
  Box chain_box;            // all that the chain computes
};

}  // namespace tessera
