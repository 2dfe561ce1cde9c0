// What goes wrong on one rank must reach all of them, and leave the grid fit for the next call.
#include <functional>

#include "scattered.hpp"
#include "spies.hpp"

namespace ranks {
namespace {

bool is_last_rank() { return job().rank == job().size - 1; }
std::string on_last_rank(const std::string& cause) {
  return "rank " + std::to_string(job().size - 1) + ": " + cause;
}

struct Mistake {
  const char* cause;
  std::function<void(GemmCase&)> make;
};

void check_refused(std::initializer_list<Mistake> mistakes) {
  const TestGrid grid(1, 4);
  for (const Mistake& mistake : mistakes) {
    GemmCase gemm = GemmCase::square(grid, 18, 3);
    if (is_last_rank()) mistake.make(gemm);
    check_failure(gemm.call(), TESSERA_INVALID_ARGUMENT, on_last_rank(mistake.cause));
    CHECK(gemm.c.mismatches(gemm.before) == 0);
  }
}

// Fails one event after another on the last rank, in products that keep C and A and in a solve,
// until a call ends before its event comes.
void sweep(std::atomic<Int>& countdown, tessera_status expected, const std::string& cause) {
  const TestGrid grid(0, 6);
  const auto fail_each = [&](const auto& pristine, const auto& mismatches) {
    for (Int position = 1, failed = 0;; position += 1 + position / 3) {
      auto trial = pristine;
      if (is_last_rank()) countdown = position;
      const tessera_status status = trial.call();
      if (largest_of_ranks(countdown.exchange(0)) > 0) {
        CHECK(status == TESSERA_OK);
        CHECK(mismatches(trial) == 0);
        return failed;
      }
      INFO("event ", position);
      // The engine, and the thread that calls it, can do without what they ask for.
      if (status == TESSERA_OK && expected == TESSERA_OUT_OF_MEMORY) {
        CHECK(mismatches(trial) == 0);
        continue;
      }
      ++failed;
      check_failure(status, expected, cause);
      CHECK(std::string(tessera_mpi_last_error()).starts_with(on_last_rank("")));
    }
  };
  for (const tessera_transpose transpose : {TESSERA_NO_TRANSPOSE, TESSERA_TRANSPOSE}) {
    CHECK(fail_each(GemmCase::square(grid, 18, 2, TESSERA_NO_TRANSPOSE, transpose),
                    [](const GemmCase& gemm) { return gemm.c.mismatches(gemm.after); }) > 0);
  }
  const Int failures = fail_each(SolveCase(grid, 18, 2), [](const SolveCase& solve) {
    return solve.b.mismatches(solve.solution);
  });
  // A single rank solves without a GEMM.
  if (job().size > 1) CHECK(failures > 0);
}

}  // namespace

TEST_SUITE_BEGIN("failures");

TEST_CASE("a wrong argument on one rank") {
  check_refused({
      {"engine is null", [](GemmCase& gemm) { gemm.engine = nullptr; }},
      {"type is 5", [](GemmCase& gemm) { gemm.type = TESSERA_F16; }},
      {"trans_b is 0", [](GemmCase& gemm) { gemm.trans_b = 0; }},
      {"k is -1", [](GemmCase& gemm) { gemm.k = -1; }},
      {"desc_a.size is 8", [](GemmCase& gemm) { gemm.a.descriptor.size = 8; }},
      {"desc_a.rows is -2", [](GemmCase& gemm) { gemm.a.descriptor.rows = -2; }},
      {"desc_b.column_block is 0", [](GemmCase& gemm) { gemm.b.descriptor.column_block = 0; }},
      {"desc_b.row_source is -1", [](GemmCase& gemm) { gemm.b.descriptor.row_source = -1; }},
      {"desc_b.column_source is 9", [](GemmCase& gemm) { gemm.b.descriptor.column_source = 9; }},
      {"desc_c.row_offset is -1", [](GemmCase& gemm) { gemm.c.descriptor.row_offset = -1; }},
      {"desc_c.column_offset is 9223372036854775807, but the call needs 18 columns",
       [](GemmCase& gemm) { gemm.c.descriptor.column_offset = INT64_MAX; }},
      {"desc_c.leading_dimension is 17, but this rank has 18 rows",
       [](GemmCase& gemm) { gemm.c.descriptor.leading_dimension = 17; }},
      {"desc_c.leading_dimension is 9223372036854775807, but no memory",
       [](GemmCase& gemm) { gemm.c.descriptor.leading_dimension = INT64_MAX; }},
      {"the array of desc_a is null",
       [](GemmCase& gemm) {
         const tessera_mpi_descriptor descriptor = gemm.a.descriptor;
         gemm.a = Share(gemm.grid, TESSERA_F64, plain_layout(0, 0, 1), {0, 0});
         gemm.a.descriptor = descriptor;
       }},
  });

  const TestGrid grid;
  SolveCase solve(grid, 9, 2);
  if (is_last_rank()) solve.uplo = 7;
  check_failure(solve.call(), TESSERA_INVALID_ARGUMENT, on_last_rank("uplo is 7"));
  CHECK(solve.info == 0);
  check_failure(tessera_mpi_potrf(job().engine, grid.handle, TESSERA_F64, TESSERA_LOWER, 9,
                                  solve.a.data(), nullptr, nullptr),
                TESSERA_INVALID_ARGUMENT, "rank 0: desc_a is null");
  check_failure(tessera_mpi_grid_set_panel(grid.handle, is_last_rank() ? -3 : 3),
                TESSERA_INVALID_ARGUMENT, on_last_rank("width is -3"));
  check_failure(tessera_mpi_grid_set_panel(nullptr, 3), TESSERA_INVALID_ARGUMENT, "grid is null");
  tessera_mpi_grid_info unsized{};
  check_failure(tessera_mpi_grid_describe(grid.handle, &unsized), TESSERA_INVALID_ARGUMENT, "size");
}

TEST_CASE("arguments that differ between ranks") {
  if (job().size == 1) return;
  check_refused({
      {"m is 17, but 18 on rank 0", [](GemmCase& gemm) { gemm.m = 17; }},
      {"n is 0, but 18 on rank 0", [](GemmCase& gemm) { gemm.n = 0; }},
      {"alpha is 0, but 2 on rank 0", [](GemmCase& gemm) { gemm.alpha = 0; }},
      {"type is 1, but 2", [](GemmCase& gemm) { gemm.type = TESSERA_F32; }},
      {"trans_a is 112", [](GemmCase& gemm) { gemm.trans_a = TESSERA_TRANSPOSE; }},
      {"desc_b.row_block is 4, but 3", [](GemmCase& gemm) { gemm.b.descriptor.row_block = 4; }},
  });
  const TestGrid grid;
  check_failure(is_last_rank() ? SolveCase(grid, 6, 2).call() : GemmCase::square(grid, 6, 2).call(),
                TESSERA_INVALID_ARGUMENT,
                on_last_rank("tessera_mpi_posv was called, but another function on rank 0"));
  tessera_mpi_grid* made = nullptr;
  check_failure(tessera_mpi_grid_create(MPI_COMM_WORLD, TESSERA_ROW_MAJOR,
                                        is_last_rank() ? job().size : 1, 0, &made),
                TESSERA_INVALID_ARGUMENT, on_last_rank("rows is"));
}

TEST_CASE("grids that cannot be made") {
  const int size = job().size;
  const auto check_unmade = [](MPI_Comm communicator, tessera_layout order, int rows, int columns,
                               const char* cause) {
    tessera_mpi_grid* made = nullptr;
    check_failure(tessera_mpi_grid_create(communicator, order, rows, columns, &made),
                  TESSERA_INVALID_ARGUMENT, cause);
    CHECK(made == nullptr);
  };
  check_unmade(MPI_COMM_NULL, TESSERA_ROW_MAJOR, 0, 0, "MPI_COMM_NULL");
  check_unmade(MPI_COMM_WORLD, is_last_rank() ? 5 : TESSERA_ROW_MAJOR, 0, 0, "order is 5");
  for (const auto& [rows, columns] : {std::pair{size, 2}, {0, 7}, {7, 0}, {-1, -size}, {0, -1}}) {
    check_unmade(MPI_COMM_WORLD, TESSERA_ROW_MAJOR, rows, columns, "does not fit");
  }
  tessera_mpi_grid* made = nullptr;
  check_failure(tessera_mpi_grid_create(MPI_COMM_WORLD, TESSERA_ROW_MAJOR, 0, 0,
                                        is_last_rank() ? nullptr : &made),
                TESSERA_INVALID_ARGUMENT, on_last_rank("grid is null"));
}

TEST_CASE("the caller's own errors") {
  const TestGrid grid;
  CHECK(tessera_mpi_agree(grid.handle, TESSERA_OK, "unused") == TESSERA_OK);
  check_failure(
      tessera_mpi_agree(grid.handle, is_last_rank() ? TESSERA_IO_ERROR : TESSERA_OK, "100% full"),
      TESSERA_IO_ERROR, on_last_rank("100% full"));
  check_failure(tessera_mpi_agree(grid.handle, job().rank + 1, std::string(5000, 'x').c_str()), 1,
                "rank 0: xxx");
  const tessera_status own =
      is_last_rank() ? tessera_engine_add_device(nullptr, "0:0") : TESSERA_OK;
  check_failure(tessera_mpi_agree(grid.handle, own, nullptr), TESSERA_INVALID_ARGUMENT, "engine");
}

TEST_CASE("an allocation that fails on one rank") {
  sweep(spies.allocations_until_failure, TESSERA_OUT_OF_MEMORY, "memory");
}

TEST_CASE("an engine that fails on one rank") {
  sweep(spies.products_until_failure, TESSERA_DEVICE_FAILED, "-41");
}

TEST_SUITE_END();

}  // namespace ranks
