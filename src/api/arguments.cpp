#include "api/arguments.hpp"

#include <algorithm>
#include <cstdint>

#include "core/error.hpp"

namespace tessera {
namespace {

struct Names {
  const char* matrix;
  const char* leading_dimension;
  const char* transpose;
};

// `rows` by `columns` is the shape after the transpose.
Matrix view_of(const Borrowed& operand, Names names, Type type, bool row_major, Index rows,
               Index columns, bool used) {
  const bool transposed = is_transposed(operand.transpose, names.transpose) != row_major;
  const Index height = transposed ? columns : rows;
  const Index width = transposed ? rows : columns;
  const Index stride = operand.leading_dimension;
  if (stride < height) {
    throw Failure(Fault::argument, "{} is {} but {} has {} {}", names.leading_dimension, stride,
                  names.matrix, height, row_major ? "columns" : "rows");
  }
  if (stride < 1)
    throw Failure(Fault::argument, "{} is {} but must be at least 1", names.leading_dimension,
                  stride);
  if (used) {
    const auto address = reinterpret_cast<std::uintptr_t>(operand.data);
    if (address == 0) throw Failure(Fault::argument, "{} is a null pointer", names.matrix);
    if (address % static_cast<std::uintptr_t>(size_of(type)) != 0) {
      throw Failure(Fault::argument, "{} is at {}, which is not aligned for {}", names.matrix,
                    operand.data, name_of(type));
    }
    const double extent =
        static_cast<double>(stride) * static_cast<double>(width - 1) + static_cast<double>(height);
    if (extent * static_cast<double>(size_of(type)) > 0x1p62) {
      throw Failure(Fault::argument, "{} is {}, which with {} {} makes {} larger than any memory",
                    names.leading_dimension, stride, width, row_major ? "rows" : "columns",
                    names.matrix);
    }
  }
  // A single column may come with any stride, which must not take part in address arithmetic.
  return Matrix::borrow(operand.data, type, height, width,
                        width > 1 ? stride : std::max<Index>(height, 1))
      .transpose(transposed);
}

// True only if two matrices surely share an element. Blocks of one array may interleave.
bool overlap(Matrix low, Matrix high) {
  if (std::greater()(low.data, high.data)) std::swap(low, high);
  const auto gap = static_cast<Index>(reinterpret_cast<std::uintptr_t>(high.data) -
                                      reinterpret_cast<std::uintptr_t>(low.data));
  const Index column = gap / size_of(low.type) / low.leading_dimension;
  const Index row = gap / size_of(low.type) % low.leading_dimension;
  // The first column of `high` starts in a column of `low`, or runs on into the next.
  return (column < low.region.columns.count && row < low.region.rows.count) ||
         (column + 1 < low.region.columns.count &&
          row + high.region.rows.count > low.leading_dimension);
}

}  // namespace

Type type_from(tessera_type type) {
  if (type == TESSERA_F32) return Type::f32;
  if (type == TESSERA_F64) return Type::f64;
  throw Failure(Fault::argument, "type is {}, but must be TESSERA_F32 or TESSERA_F64", type);
}

bool is_row_major(tessera_layout layout) {
  if (layout == TESSERA_ROW_MAJOR || layout == TESSERA_COLUMN_MAJOR)
    return layout == TESSERA_ROW_MAJOR;
  throw Failure(Fault::argument,
                "layout is {}, but must be TESSERA_ROW_MAJOR or TESSERA_COLUMN_MAJOR", layout);
}

bool is_transposed(tessera_transpose transpose, const char* name) {
  if (transpose == TESSERA_NO_TRANSPOSE) return false;
  if (transpose == TESSERA_TRANSPOSE || transpose == TESSERA_CONJUGATE_TRANSPOSE) return true;
  throw Failure(Fault::argument,
                "{} is {}, but must be TESSERA_NO_TRANSPOSE, TESSERA_TRANSPOSE or "
                "TESSERA_CONJUGATE_TRANSPOSE",
                name, transpose);
}

Product borrowed_product(Type type, tessera_layout layout, Index m, Index n, Index k, double alpha,
                         Borrowed a, Borrowed b, double beta, Borrowed c) {
  const bool row_major = is_row_major(layout);
  for (const auto& [name, size] : {std::pair{'m', m}, {'n', n}, {'k', k}}) {
    if (size < 0) throw Failure(Fault::argument, "{} is {}, but must not be negative", name, size);
  }
  const bool writes = m > 0 && n > 0;
  const bool reads = writes && k > 0 && alpha != 0;
  const Matrix left = view_of(a, {"A", "lda", "trans_a"}, type, row_major, m, k, reads);
  const Matrix right = view_of(b, {"B", "ldb", "trans_b"}, type, row_major, k, n, reads);
  const Matrix result = view_of(c, {"C", "ldc", ""}, type, row_major, m, n, writes);
  if (reads && (overlap(left, result) || overlap(right, result))) {
    throw Failure(Fault::argument, "C overlaps {}; give the result memory of its own",
                  overlap(left, result) ? "A" : "B");
  }
  return product_of(alpha, left, right, beta, result);
}

Product product_of(double alpha, const Matrix& a, const Matrix& b, double beta, const Matrix& c) {
  if (a.type != c.type || b.type != c.type) {
    throw Failure(Fault::argument, "A, B and C must have one type, but are {}, {} and {}",
                  name_of(a.type), name_of(b.type), name_of(c.type));
  }
  if (a.columns() != b.rows() || a.rows() != c.rows() || b.columns() != c.columns()) {
    throw Failure(Fault::argument,
                  "op(A) is {} by {} and op(B) is {} by {}, which do not give C of {} by {}",
                  a.rows(), a.columns(), b.rows(), b.columns(), c.rows(), c.columns());
  }
  // A scalar that is zero in the matrices' type must count as zero.
  with_type(c.type, [&]<class T>(T) {
    alpha = static_cast<T>(alpha);
    beta = static_cast<T>(beta);
  });
  // A row-major C is computed as its transpose: C' = B' A'.
  if (c.transposed) return {b.transpose(), a.transpose(), c.transpose(), alpha, beta};
  return {a, b, c, alpha, beta};
}

}  // namespace tessera
