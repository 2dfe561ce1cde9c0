// The grids and routines of tessera_mpi.h.
#include <tessera/tessera_mpi.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "arguments.hpp"
#include "routines.hpp"

using namespace tessera::mpi;
using tessera::Index;

namespace {

constexpr std::size_t first_grid_info_size =
    offsetof(tessera_mpi_grid_info, wait_seconds) + sizeof(double);

bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

const char* why_unusable(MPI_Comm communicator) {
  if (!mpi_is_running()) return "MPI is not running; call this between MPI_Init and MPI_Finalize";
  if (communicator == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";
  int joins_two_groups = 0;
  MPI_Comm_test_inter(communicator, &joins_two_groups);
  return joins_two_groups != 0 ? "a grid needs an intracommunicator; use MPI_Intercomm_merge"
                               : nullptr;
}

template <class Call>
tessera_status on_grid(tessera_mpi_grid* grid, Call call, Index* info = nullptr) {
  if (info != nullptr) *info = 0;
  const char* why = grid == nullptr ? "grid is null; make one with tessera_mpi_grid_create"
                                    : why_unusable(grid->communicator());
  return why != nullptr ? report(TESSERA_INVALID_ARGUMENT, why) : collectively(*grid, call, info);
}

struct RightSides {
  Index count;
  void* data;
  const tessera_mpi_descriptor* descriptor;
};

struct CholeskyCall {
  const char* function;
  bool factors;
  tessera_type type;
  tessera_uplo uplo;
  Index n;
  const void* a;
  const tessera_mpi_descriptor* desc_a;
  std::optional<RightSides> b;
};

void checked_cholesky(Grid& grid, tessera_engine* engine, const CholeskyCall& call) {
  const Arithmetic local = arithmetic_of(engine);
  Arguments arguments(grid, call.function);
  arguments.type(call.type);
  const bool lower = arguments.uplo(call.uplo) == TESSERA_LOWER;
  const Index n = arguments.size("n", call.n);
  const Distributed a = arguments.matrix(described("desc_a", call.desc_a), call.a, n, n);
  std::optional<Distributed> b;
  if (call.b) {
    b = arguments.matrix(described("desc_b", call.b->descriptor), call.b->data, n,
                         arguments.size("nrhs", call.b->count));
    check_apart("B", *b, "A", a);
  }
  grid.require_same(arguments.common());

  // The transpose of U is the factor L of the transpose of A.
  if (call.factors) factor(grid, local, lower ? a : a.transposed());
  if (!b) return;
  substitute(grid, local, TESSERA_LOWER, lower ? a : a.adjoint(), *b);
  substitute(grid, local, TESSERA_UPPER, lower ? a.adjoint() : a, *b);
}

tessera_status cholesky(tessera_engine* engine, tessera_mpi_grid* grid, const CholeskyCall& call,
                        Index* info) {
  return on_grid(grid, [&] { checked_cholesky(*grid, engine, call); }, info);
}

}  // namespace

const char* tessera_mpi_last_error(void) { return last_report(); }

tessera_status tessera_mpi_grid_create(MPI_Comm communicator, tessera_layout order, int32_t rows,
                                       int32_t columns, tessera_mpi_grid** grid) {
  if (grid != nullptr) *grid = nullptr;
  if (const char* why = why_unusable(communicator)) return report(TESSERA_INVALID_ARGUMENT, why);
  MPI_Comm own = MPI_COMM_NULL;
  if (MPI_Comm_dup(communicator, &own) != MPI_SUCCESS) {
    return report(TESSERA_INTERNAL_ERROR, "MPI could not duplicate the communicator");
  }
  // After an error of MPI's, the ranks could not agree on anything.
  MPI_Comm_set_errhandler(own, MPI_ERRORS_ARE_FATAL);

  std::unique_ptr<tessera_mpi_grid> made;
  Grid founders(own);
  const tessera_status status = collectively(founders, [&] {
    if (grid == nullptr) refuse("grid is null; it must point to the place for the handle");
    made = std::make_unique<tessera_mpi_grid>(own);
    made->arrange(order, rows, columns);
    Arguments arguments(founders, "tessera_mpi_grid_create");
    arguments.note("order", order);
    arguments.note("rows", made->rows());
    founders.require_same(arguments.common());
  });
  if (status == TESSERA_OK) {
    *grid = made.release();
  } else {
    MPI_Comm_free(&own);
  }
  return status;
}

tessera_status tessera_mpi_grid_destroy(tessera_mpi_grid* grid) {
  if (grid == nullptr) return TESSERA_OK;
  MPI_Comm own = grid->communicator();
  delete grid;
  if (mpi_is_running()) MPI_Comm_free(&own);
  return TESSERA_OK;
}

tessera_status tessera_mpi_grid_set_panel(tessera_mpi_grid* grid, int64_t width) {
  return on_grid(grid, [&] {
    Arguments arguments(*grid, "tessera_mpi_grid_set_panel");
    arguments.size("width", width);
    grid->require_same(arguments.common());
    grid->set_panel_width(width);
  });
}

tessera_status tessera_mpi_grid_describe(const tessera_mpi_grid* grid,
                                         tessera_mpi_grid_info* info) {
  if (grid == nullptr) return report(TESSERA_INVALID_ARGUMENT, "grid is null");
  if (info == nullptr || info->size < first_grid_info_size) {
    return report(TESSERA_INVALID_ARGUMENT,
                  "info must point to a struct whose size is set to sizeof(tessera_mpi_grid_info)");
  }
  tessera_mpi_grid_info known = grid->describe();
  known.size = info->size;
  std::memcpy(info, &known, std::min(info->size, sizeof known));
  return TESSERA_OK;
}

tessera_status tessera_mpi_agree(tessera_mpi_grid* grid, tessera_status status,
                                 const char* message) {
  return on_grid(grid, [&] {
    if (status != TESSERA_OK) {
      throw tessera::Error(status, message != nullptr ? message : tessera_last_error());
    }
    grid->require_same(Arguments(*grid, "tessera_mpi_agree").common());
  });
}

tessera_status tessera_mpi_gemm(tessera_engine* engine, tessera_mpi_grid* grid, tessera_type type,
                                tessera_transpose trans_a, tessera_transpose trans_b, int64_t m,
                                int64_t n, int64_t k, const void* alpha, const void* a,
                                const tessera_mpi_descriptor* desc_a, const void* b,
                                const tessera_mpi_descriptor* desc_b, const void* beta, void* c,
                                const tessera_mpi_descriptor* desc_c) {
  return on_grid(grid, [&] {
    const Operand left{described("desc_a", desc_a), a, trans_a};
    const Operand right{described("desc_b", desc_b), b, trans_b};
    const Operand result{described("desc_c", desc_c), c};
    checked_gemm(*grid, arithmetic_of(engine), {type, m, n, k, alpha, left, right, beta, result});
  });
}

tessera_status tessera_mpi_potrf(tessera_engine* engine, tessera_mpi_grid* grid, tessera_type type,
                                 tessera_uplo uplo, int64_t n, void* a,
                                 const tessera_mpi_descriptor* desc_a, int64_t* info) {
  return cholesky(engine, grid, {"tessera_mpi_potrf", true, type, uplo, n, a, desc_a, {}}, info);
}

tessera_status tessera_mpi_potrs(tessera_engine* engine, tessera_mpi_grid* grid, tessera_type type,
                                 tessera_uplo uplo, int64_t n, int64_t nrhs, const void* a,
                                 const tessera_mpi_descriptor* desc_a, void* b,
                                 const tessera_mpi_descriptor* desc_b) {
  const RightSides sides{nrhs, b, desc_b};
  return cholesky(engine, grid, {"tessera_mpi_potrs", false, type, uplo, n, a, desc_a, sides},
                  nullptr);
}

tessera_status tessera_mpi_posv(tessera_engine* engine, tessera_mpi_grid* grid, tessera_type type,
                                tessera_uplo uplo, int64_t n, int64_t nrhs, void* a,
                                const tessera_mpi_descriptor* desc_a, void* b,
                                const tessera_mpi_descriptor* desc_b, int64_t* info) {
  const RightSides sides{nrhs, b, desc_b};
  return cholesky(engine, grid, {"tessera_mpi_posv", true, type, uplo, n, a, desc_a, sides}, info);
}
