// One call's factorisations and solves in the caller's memory, each sent where it is best done.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/host/routines.hpp"
#include "core/grid.hpp"
#include "core/step.hpp"
#include "engine/engine.hpp"

namespace tessera {

class Lease;

// As with a product, a call that has changed its output always ends, if need be on the host.
class Solver {
 public:
  Solver(Engine& engine, Routine routine, Type type)
      : engine_(engine), cancellation_(engine.cancellation()), routine_(routine), type_(type) {}
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  // Counts the call.
  ~Solver() { engine_.count(routine_, type_, route_, flops_); }

  // Each returns LAPACK's `info`. The structure of a Cholesky's A says which triangle is stored.
  Index cholesky(const Matrix& a);
  Index lu(const Matrix& a, std::vector<Pivot>& pivots);

  // B = inv(T) B
  void solve(const Matrix& t, const Matrix& b);
  void cholesky_solve(const Matrix& factor, const Matrix& b);
  // With op(factors) as a view, which is `transposed` from what `lu` made.
  void lu_solve(const Matrix& factors, bool transposed, std::span<const Pivot> pivots,
                const Matrix& b);
  // R -= A X
  void subtract_product(const Matrix& a, const Matrix& x, const Matrix& r);

  // For passes over that matrix, which one core cannot read as fast as the memory gives it.
  ThreadPool& pool_for(const Matrix& a);

 private:
  void note(Route route, double flops);
  [[nodiscard]] bool goes_by_columns(const Matrix& b) const;
  template <class Work>
  void on_host(Route route, double flops, Work work);
  // A factorisation on the flow, and what keeps its stores.
  struct Tiled {
    std::vector<std::shared_ptr<Lease>> leases;
    std::shared_ptr<Call> call = std::make_shared<Call>();
    Grid borrow(MatrixRegistry& registry, const Matrix& matrix, Index rows, Index columns);
  };
  std::optional<Index> run(const Matrix& a, FunctionRef<void(Tiled&)> lower, double flops);
  void wait_for(const Call& call, double flops);
  void finish_on_host(const Call& call);
  void through_devices(const Product& product, double flops);
  Route route_of_factors(const Matrix& a, double flops);
  host::Runner through_engine(Index narrowest, double flops);

  Engine& engine_;
  host::UsingBlas blas_{host::find_blas(engine_.configuration().host_blas)};
  Cancellation cancellation_;
  Routine routine_;
  Type type_;
  Route route_ = Route::trivial;
  double flops_ = 0;
  bool begun_ = false;  // the call has changed its output
  ThreadPool alone_{1};
  std::optional<ThreadPool> pool_;
};

struct Refinement {
  Index steps = 0;  // -1 if it had to solve in double precision
  Index info = 0;
};

// X = inv(A) B by a factorisation in single precision. A is general, or Hermitian for Cholesky.
Refinement solve_mixed(Solver& solver, const Matrix& a, const Matrix& b, const Matrix& x);

}  // namespace tessera
