#include "core/product.hpp"

namespace tessera {

Product Product::upright() const {
  if (!c.transposed) return *this;
  Product turned = *this;
  turned.a = b.transpose();
  turned.b = a.transpose();
  turned.c = c.transpose();
  std::swap(turned.epilogue.row_bias, turned.epilogue.column_bias);
  return turned;
}

Product Product::into_sum(std::byte* sum) const {
  return {a, b, Matrix::borrow(sum, sum_of(c.type), c.rows(), c.columns(), c.rows()),
          kernel_alpha(), 0};
}

Product Product::part(const Box& box) const {
  Product piece = *this;
  if (is_batch()) {
    const Range items{box.columns.first / c.columns(), ceil_div(box.columns.count, c.columns())};
    for (Matrix* matrix : {&piece.a, &piece.b, &piece.c}) *matrix = matrix->slice(items);
    return piece;
  }
  piece.a = a.block(box.rows, box.depth);
  piece.b = b.block(box.depth, box.columns);
  piece.c = c.block(box.rows, box.columns);
  const Index size = size_of(sum_of(c.type));
  if (epilogue.row_bias != nullptr) piece.epilogue.row_bias += box.rows.first * size;
  if (epilogue.column_bias != nullptr) piece.epilogue.column_bias += box.columns.first * size;
  return piece;
}

Product Product::item(Index index) const {
  const Box whole = box();
  return part({whole.rows, {index * c.columns(), c.columns()}, whole.depth});
}

Product Product::term(const Box& box, Scalar factor, Scalar old_factor) const {
  Product piece = part(box);
  piece.b.structure = Structure::general;
  return {piece.a, piece.b, piece.c, factor, old_factor};
}

}  // namespace tessera
