#include "arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <string_view>

#include "routines.hpp"

namespace tessera::mpi {
namespace {

// What the first release has. Later ones only add to its end.
constexpr std::size_t first_descriptor_size =
    offsetof(tessera_mpi_descriptor, column_offset) + sizeof(Index);

// A block beyond the matrix deals the same indices as one of its size, and would overflow sooner.
Axis axis_of(Index size, Index first_block, Index block, int source, int places) {
  const Index longest = std::max<Index>(size, 1);
  return {std::min(first_block, longest), std::min(block, longest), source, places};
}

Axis row_axis(const Described& matrix, int places) {
  return axis_of(matrix.rows, matrix.first_row_block, matrix.row_block, matrix.row_source, places);
}

Axis column_axis(const Described& matrix, int places) {
  return axis_of(matrix.columns, matrix.first_column_block, matrix.column_block,
                 matrix.column_source, places);
}

}  // namespace

void refuse(const std::string& why) { throw Error(TESSERA_INVALID_ARGUMENT, why); }

void check_descriptor(const Described& matrix, Index rows, Index columns,
                      const tessera_mpi_grid_info& grid) {
  const auto wrong = [&](Field field, const char* name, Index value, const std::string& rule) {
    return WrongField(field, fmt::format("{}.{} is {}, but {}", matrix.name, name, value, rule));
  };
  const auto at_least = [&](Field field, const char* name, Index value, Index least) {
    if (value < least) throw wrong(field, name, value, fmt::format("must be at least {}", least));
  };
  const auto fits = [&](Field field, const char* name, Index offset, Index part, Index whole,
                        const char* lines) {
    if (part <= whole - offset) return;
    throw wrong(field, name, offset,
                fmt::format("the call needs {} {} from there and the matrix has {} in all", part,
                            lines, whole));
  };
  const auto in_grid = [&](Field field, const char* name, int source, int places) {
    if (source >= (matrix.may_replicate ? Axis::everywhere : 0) && source < places) return;
    throw wrong(field, name, source, fmt::format("must be from 0 to {}", places - 1));
  };

  const bool empty = rows == 0 || columns == 0;
  at_least(Field::row_offset, "row_offset", matrix.row_offset, 0);
  at_least(Field::column_offset, "column_offset", matrix.column_offset, 0);
  at_least(Field::rows, "rows", matrix.rows, empty ? 0 : 1);
  at_least(Field::columns, "columns", matrix.columns, empty ? 0 : 1);
  if (!empty) {
    fits(Field::row_offset, "row_offset", matrix.row_offset, rows, matrix.rows, "rows");
    fits(Field::column_offset, "column_offset", matrix.column_offset, columns, matrix.columns,
         "columns");
  }
  const bool own_first = matrix.may_replicate;
  at_least(Field::first_row_block, own_first ? "first_row_block" : "row_block",
           matrix.first_row_block, 1);
  at_least(Field::first_column_block, own_first ? "first_column_block" : "column_block",
           matrix.first_column_block, 1);
  at_least(Field::row_block, "row_block", matrix.row_block, 1);
  at_least(Field::column_block, "column_block", matrix.column_block, 1);
  in_grid(Field::row_source, "row_source", matrix.row_source, grid.rows);
  in_grid(Field::column_source, "column_source", matrix.column_source, grid.columns);

  const Index local_rows = row_axis(matrix, grid.rows).count(matrix.rows, grid.row);
  const Index local_columns = column_axis(matrix, grid.columns).count(matrix.columns, grid.column);
  const Index leading = matrix.leading_dimension;
  at_least(Field::leading_dimension, "leading_dimension", leading, 1);
  if (empty || local_columns == 0) return;
  if (leading < local_rows) {
    throw wrong(Field::leading_dimension, "leading_dimension", leading,
                fmt::format("this rank has {} rows", local_rows));
  }
  if (leading > INT64_MAX / size_of(Type::c128) / local_columns) {
    throw wrong(Field::leading_dimension, "leading_dimension", leading,
                fmt::format("no memory holds {} such columns", local_columns));
  }
}

Arguments::Arguments(const Grid& grid, const char* function) : grid_(grid) {
  Index code = 0;
  for (const char letter : std::string_view(function)) code = (code * 131 + letter) % 1'000'000'007;
  note(function, code);
}

void Arguments::type(tessera_type type) {
  if (type < TESSERA_F32 || type > TESSERA_C128) {
    refuse(fmt::format("type is {}; use TESSERA_F32, F64, C64 or C128", type));
  }
  note("type", type);
  type_ = type_from_c(type);
}

Index Arguments::size(const char* name, Index value) {
  if (value < 0) refuse(fmt::format("{} is {}, but must be at least 0", name, value));
  note(name, value);
  return value;
}

tessera_scalar Arguments::scalar(const char* name, const void* value, bool exact) {
  if (value == nullptr) refuse(fmt::format("{} is null; it must point to a value", name));
  const tessera_scalar read = scalar_at(value, type_);
  if (!exact) {
    common_.push_back({name, is_zero(read) ? 0 : 1, ", with 1 for all but zero,"});
    return read;
  }
  // Adding 0 makes the two zeros one.
  common_.push_back({name, std::bit_cast<Index>(read.real + 0.0), "", true});
  common_.push_back({name, std::bit_cast<Index>(read.imaginary + 0.0), "'s imaginary part", true});
  return read;
}

tessera_uplo Arguments::uplo(tessera_uplo value) {
  if (value != TESSERA_UPPER && value != TESSERA_LOWER) {
    refuse(fmt::format("uplo is {}; use TESSERA_UPPER or TESSERA_LOWER", value));
  }
  note("uplo", value);
  return value;
}

tessera_transpose Arguments::transpose(const char* name, tessera_transpose value) {
  if (value < TESSERA_NO_TRANSPOSE || value > TESSERA_CONJUGATE_TRANSPOSE) {
    refuse(
        fmt::format("{} is {}; use TESSERA_NO_TRANSPOSE, TESSERA_TRANSPOSE or "
                    "TESSERA_CONJUGATE_TRANSPOSE",
                    name, value));
  }
  note(name, value);
  return value;
}

Distributed Arguments::matrix(const Described& matrix, const void* data, Index rows, Index columns,
                              bool used, tessera_transpose transpose) {
  if (transpose != TESSERA_NO_TRANSPOSE) std::swap(rows, columns);
  check_descriptor(matrix, rows, columns, grid_.describe());
  const char* name = matrix.name;
  common_.insert(common_.end(), {{name, matrix.rows, ".rows"},
                                 {name, matrix.columns, ".columns"},
                                 {name, matrix.row_block, ".row_block"},
                                 {name, matrix.column_block, ".column_block"},
                                 {name, matrix.first_row_block, ".first_row_block"},
                                 {name, matrix.first_column_block, ".first_column_block"},
                                 {name, matrix.row_source, ".row_source"},
                                 {name, matrix.column_source, ".column_source"},
                                 {name, matrix.row_offset, ".row_offset"},
                                 {name, matrix.column_offset, ".column_offset"}});

  // Views do not say which of them are written.
  auto* bytes = static_cast<std::byte*>(const_cast<void*>(data));
  const Place here = grid_.here();
  const Distributed whole{
      {row_axis(matrix, grid_.rows()), matrix.rows, &Place::row, here.row},
      {column_axis(matrix, grid_.columns()), matrix.columns, &Place::column, here.column},
      {.data = bytes, .type = type_, .leading_dimension = matrix.leading_dimension}};
  const bool empty = rows == 0 || columns == 0;
  const Distributed view = whole.part({empty ? 0 : matrix.row_offset, rows},
                                      {empty ? 0 : matrix.column_offset, columns});
  if (used && data == nullptr && !view.local.empty()) {
    refuse(fmt::format("the array of {} is null, but this rank has {} by {} of the elements", name,
                       view.local.rows, view.local.columns));
  }
  if (transpose == TESSERA_NO_TRANSPOSE) return view;
  return transpose == TESSERA_TRANSPOSE ? view.transposed() : view.adjoint();
}

Described described(const char* name, const tessera_mpi_descriptor* descriptor) {
  if (descriptor == nullptr) refuse(fmt::format("{} is null", name));
  constexpr std::size_t largest_size = 1024;
  if (descriptor->size < first_descriptor_size || descriptor->size > largest_size) {
    refuse(fmt::format("{}.size is {}; set it to sizeof(tessera_mpi_descriptor)", name,
                       descriptor->size));
  }
  const std::string_view bytes(reinterpret_cast<const char*>(descriptor), descriptor->size);
  if (bytes.find_first_not_of('\0', sizeof *descriptor) != std::string_view::npos)
    refuse(fmt::format("{} sets a field that this release of the library does not have", name));
  return {*descriptor, name, descriptor->row_block, descriptor->column_block, false};
}

Arithmetic arithmetic_of(tessera_engine* engine) {
  if (engine == nullptr)
    refuse("engine is null; make one on every rank with tessera_engine_create");
  return {engine};
}

void check_apart(const char* written_name, const Distributed& written, const char* read_name,
                 const Distributed& read) {
  const auto stored = [](const Block& block) {
    return block.row_major ? block.transposed() : block;
  };
  Block low = stored(written.local);
  Block high = stored(read.local);
  if (low.empty() || high.empty() || low.leading_dimension != high.leading_dimension) return;
  const auto address = [](const Block& block) { return std::bit_cast<std::uintptr_t>(block.data); };
  if (address(high) < address(low)) std::swap(low, high);
  const auto distance = static_cast<Index>(address(high) - address(low)) / size_of(low.type);
  const Index row = distance % low.leading_dimension;
  const Index column = distance / low.leading_dimension;
  // The higher one may start above the lower one's first row, in the next column.
  if ((column < low.columns && row < low.rows) ||
      (column + 1 < low.columns && row + high.rows > low.leading_dimension)) {
    throw Error(TESSERA_INVALID_ARGUMENT,
                fmt::format("{} shares elements with {}; give the result a place of its own",
                            written_name, read_name));
  }
}

void checked_gemm(Grid& grid, const Arithmetic& local, const GemmCall& call) {
  Arguments arguments(grid, "tessera_mpi_gemm");
  arguments.type(call.type);
  const tessera_transpose trans_a = arguments.transpose("trans_a", call.a.transpose);
  const tessera_transpose trans_b = arguments.transpose("trans_b", call.b.transpose);
  const Index m = arguments.size("m", call.m);
  const Index n = arguments.size("n", call.n);
  const Index k = arguments.size("k", call.k);
  const tessera_scalar alpha = arguments.scalar("alpha", call.alpha, call.exact_scalars);
  const tessera_scalar beta = arguments.scalar("beta", call.beta, call.exact_scalars);
  const bool reads = !is_zero(alpha) && m > 0 && n > 0;
  const Distributed a = arguments.matrix(call.a.descriptor, call.a.data, m, k, reads, trans_a);
  const Distributed b = arguments.matrix(call.b.descriptor, call.b.data, k, n, reads, trans_b);
  const Distributed c = arguments.matrix(call.c.descriptor, call.c.data, m, n);
  if (reads) {
    check_apart("C", c, "A", a);
    check_apart("C", c, "B", b);
  }
  grid.require_same(arguments.common());
  multiply(grid, local, alpha, a, b, beta, c);
}

}  // namespace tessera::mpi
