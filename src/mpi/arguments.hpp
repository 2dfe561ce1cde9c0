// Checks the arguments of a collective call, on this rank and against the other ranks', and
// resolves descriptors into views.
#pragma once

#include <tessera/error.hpp>
#include <vector>

#include "arithmetic.hpp"
#include "distributed.hpp"

namespace tessera::mpi {

// In the order of the PBLAS: the offsets, then the entries of their descriptor of eleven.
enum class Field {
  row_offset = -2,
  column_offset = -1,
  rows = 3,
  columns,
  first_row_block,
  first_column_block,
  row_block,
  column_block,
  row_source,
  column_source,
  leading_dimension
};

struct WrongField : Error {
  WrongField(Field wrong, const std::string& what)
      : Error(TESSERA_INVALID_ARGUMENT, what), field(wrong) {}
  Field field;
};

// A descriptor, with the two things that only the PBLAS allow: first blocks of their own size, and
// replication.
struct Described : tessera_mpi_descriptor {
  const char* name;
  Index first_row_block;
  Index first_column_block;
  bool may_replicate;
};

// Throws WrongField unless a submatrix of this shape fits. `grid` has the grid's shape and this
// rank's place.
void check_descriptor(const Described& matrix, Index rows, Index columns,
                      const tessera_mpi_grid_info& grid);

[[noreturn]] void refuse(const std::string& why);

class Arguments {
 public:
  Arguments(const Grid& grid, const char* function);

  void note(const char* name, Index value) { common_.push_back({name, value}); }
  void type(tessera_type type);
  Index size(const char* name, Index value);
  // Unless it must be `exact`, the ranks need only agree on whether it is zero.
  tessera_scalar scalar(const char* name, const void* value, bool exact = true);
  tessera_uplo uplo(tessera_uplo value);

  // op(X), which is `rows` by `columns`. If its elements are not `used`, `data` may be null.
  Distributed matrix(const Described& matrix, const void* data, Index rows, Index columns,
                     bool used = true, tessera_transpose transpose = TESSERA_NO_TRANSPOSE);
  tessera_transpose transpose(const char* name, tessera_transpose value);

  [[nodiscard]] std::span<const Common> common() const { return common_; }

 private:
  const Grid& grid_;
  Type type_ = Type::f32;
  std::vector<Common> common_;
};

Described described(const char* name, const tessera_mpi_descriptor* descriptor);
Arithmetic arithmetic_of(tessera_engine* engine);
// Refuses two views that are seen to share an element on this rank, with this `info`.
void check_apart(const char* written_name, const Distributed& written, const char* read_name,
                 const Distributed& read);

struct Operand {
  Described descriptor;
  const void* data;
  tessera_transpose transpose = TESSERA_NO_TRANSPOSE;
};

struct GemmCall {
  tessera_type type;
  Index m;
  Index n;
  Index k;
  const void* alpha;
  Operand a;
  Operand b;
  const void* beta;
  Operand c;
  // A program's ranks may each have computed alpha and beta, with other roundings.
  bool exact_scalars = true;
};

// What tessera_mpi_gemm and p?gemm_ have in common, for `collectively` to run.
void checked_gemm(Grid& grid, const Arithmetic& local, const GemmCall& call);

}  // namespace tessera::mpi
