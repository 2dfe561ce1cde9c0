#include "cluster/grid_engine.hpp"

#include <exception>
#include <optional>

#include "process.hpp"

namespace tessera::cli::cluster {
namespace {

void check_collective(tessera_status status) {
  if (status == TESSERA_OK) return;
  const Error error(status, tessera_mpi_last_error());
  throw JobFailure(failure_of(error).status, error.what());
}

tessera_mpi_descriptor descriptor_of(const Share& share) {
  tessera_mpi_descriptor descriptor{};
  descriptor.size = sizeof descriptor;
  descriptor.rows = share.rows();
  descriptor.columns = share.columns();
  descriptor.row_block = descriptor.column_block = share.distribution().block();
  descriptor.leading_dimension = std::max<std::int64_t>(share.local_rows(), 1);
  return descriptor;
}

}  // namespace

Engine start_engine(const MpiJob& job, const Settings& settings) {
  std::optional<Engine> engine;
  job.together([&] { engine.emplace(settings); });
  return std::move(*engine);
}

Precision agreed_precision(const MpiJob& job, const SettingValues& flags) {
  const Precision chosen = precision_named(with_environment(flags).at("precision"));
  job.require_same(word_for(chosen), "the precision setting");
  return chosen;
}

GridEngine::GridEngine(const Engine& engine, const Distribution& distribution) : engine_(engine) {
  check_collective(tessera_mpi_grid_create(MPI_COMM_WORLD, TESSERA_ROW_MAJOR,
                                           distribution.rows.owners, distribution.columns.owners,
                                           &grid_));
}

// An exception may be this rank's alone, and it must then reach `main` without waiting for others.
GridEngine::~GridEngine() {
  if (std::uncaught_exceptions() == 0) tessera_mpi_grid_destroy(grid_);
}

void GridEngine::multiply(std::complex<double> alpha, const Share& a, const Share& b,
                          std::complex<double> beta, Share& c) const {
  const auto of_a = descriptor_of(a);
  const auto of_b = descriptor_of(b);
  const auto of_c = descriptor_of(c);
  // A real type reads only the first part of a scalar.
  const auto call = [&](auto alpha_in_type, auto beta_in_type) {
    return tessera_mpi_gemm(engine_.handle(), grid_, engine_type(c.element()), TESSERA_NO_TRANSPOSE,
                            TESSERA_NO_TRANSPOSE, c.rows(), c.columns(), a.columns(),
                            &alpha_in_type, a.data(), &of_a, b.data(), &of_b, &beta_in_type,
                            c.data(), &of_c);
  };
  const bool single = part_size(c.element()) == sizeof(float);
  check_collective(single ? call(std::complex<float>(alpha), std::complex<float>(beta))
                          : call(alpha, beta));
}

void GridEngine::factor(Share& a) const {
  const auto of_a = descriptor_of(a);
  check_collective(tessera_mpi_potrf(engine_.handle(), grid_, engine_type(a.element()),
                                     TESSERA_LOWER, a.rows(), a.data(), &of_a, nullptr));
}

tessera_mpi_grid_info GridEngine::counts() const {
  tessera_mpi_grid_info counts{};
  counts.size = sizeof counts;
  check_collective(tessera_mpi_grid_describe(grid_, &counts));
  return counts;
}

}  // namespace tessera::cli::cluster
