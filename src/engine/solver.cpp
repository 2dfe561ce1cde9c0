#include "engine/solver.hpp"

#include <algorithm>
#include <limits>

#include "backends/host/factor.hpp"
#include "backends/host/routines.hpp"
#include "backends/host/steps.hpp"
#include "backends/host/vectors.hpp"
#include "core/clock.hpp"
#include "core/shortage.hpp"
#include "core/specials.hpp"
#include "engine/execution.hpp"
#include "engine/matrix_registry.hpp"
#include "ops/level3.hpp"
#include "ops/tiled.hpp"

namespace tessera {
namespace {

constexpr Index most_sides_by_columns = 3;

double square_flops(const Matrix& a, const Matrix& b) {
  const Index parts = parts_of(a.type);
  return static_cast<double>(a.rows() * parts) * static_cast<double>(a.columns() * parts) *
         static_cast<double>(b.columns());
}

}  // namespace

void Solver::note(Route route, double flops) {
  if (route_ == Route::trivial || route == Route::offloaded) route_ = route;
  flops_ += flops;
  begun_ = true;
}

ThreadPool& Solver::pool_for(const Matrix& a) {
  const int threads = threads_for_pass(a.bytes());
  if (threads == 1) return alone_;
  return pool_ ? *pool_ : pool_.emplace(threads);
}

template <class Work>
void Solver::on_host(Route route, double flops, Work work) {
  cancellation_.check();
  const double start = now();
  as_caller(work);
  const double seconds = now() - start;
  engine_.host_totals().record(
      {.family = Family::panel, .seconds = seconds, .busy_seconds = seconds, .flops = flops});
  note(route == Route::offloaded ? Route::small : route, flops);
}

Route Solver::route_of_factors(const Matrix& a, double flops) {
  const Route route = engine_.route(a.type, flops);
  if (route != Route::offloaded) return route;
  if (const std::optional<Index> tile = engine_.configuration().tile; tile && !begun_)
    check_tasks({{0, a.rows()}, {0, a.columns()}, {0, std::min(a.rows(), a.columns())}}, *tile);
  if (!runs_short([&] { engine_.registry(); })) return route;
  note_shortage(engine_.configuration(), engine_.host_totals());
  return Route::failed;
}

void Solver::through_devices(const Product& product, double flops) {
  as_library([&] { note(engine_.run({&product, 1}, cancellation_, begun_), flops); });
}

// For a factorisation by recursion, whose products stream through the devices. They need not hold
// whole columns then, and all that they do can be checked.
host::Runner Solver::through_engine(Index narrowest, double flops) {
  note(Route::host_faster, flops);
  return [this, narrowest](const Product& product) {
    const Box box = product.box();
    if (std::min(box.columns.count, box.depth.count) < narrowest) return host::run(product);
    through_devices(product, 0);
  };
}

Grid Solver::Tiled::borrow(MatrixRegistry& registry, const Matrix& matrix, Index rows,
                           Index columns) {
  const Lease& lease = *leases.emplace_back(registry.borrow(matrix, rows, columns));
  call->stores.push_back(lease.store());
  return lease.grid().transpose(matrix.transposed);
}

// Returns once all of the first store is at home; or nothing, if there was no memory to begin.
std::optional<Index> Solver::run(const Matrix& a, FunctionRef<void(Tiled&)> lower, double flops) {
  const Specials given = specials_in(a, pool_for(a));
  MatrixRegistry& registry = engine_.registry();
  std::optional<Tiled> tiled;
  if (runs_short([&] {
        lower(tiled.emplace());
        tiled->call->parts.push_back(tiled::fetch(tiled->leases.front()->grid(), the_host));
        tiled->call->keep_marks();
        registry.submit(tiled->call, [&](Flow&) { cancellation_.check(); });
      })) {
    note_shortage(engine_.configuration(), engine_.host_totals());
    return std::nullopt;
  }
  const Call& call = *tiled->call;
  wait_for(call, flops);
  note(call.offloaded   ? Route::offloaded
       : call.abandoned ? Route::failed
       : call.declined  ? Route::floating_point
                        : Route::host_faster,
       flops);
  if (call.error && call.error->fault() == Fault::cancelled) throw Failure(*call.error);
  if (call.abandoned) {
    note_shortage(engine_.configuration(), engine_.host_totals());
    finish_on_host(call);
  } else if (call.error && *call.info == 0) {
    throw Failure(*call.error);
  }
  // In finished square factors, whatever is not finite has spread to the diagonal.
  if (*call.info != 0 || a.rows() != a.columns() || specials_on_diagonal(a) != 0)
    CallScope::raise(flags_between(given, specials_in(a, pool_for(a))));
  return *call.info;
}

// Devices work in the caller's memory until the call has ended, so an interrupt cancels it.
void Solver::wait_for(const Call& call, double flops) {
  MatrixRegistry& registry = engine_.registry();
  // Its progress callback may run short, but not before the call has ended.
  const auto wait = [&] { runs_short([&] { registry.wait(call, "factorising", flops); }); };
  try {
    wait();
  } catch (const Failure&) {
    const CallScope::Shield shield;
    registry.coordinator().change([&](Flow& flow) { flow.cancel(&call); });
    wait();
  }
}

// The result of an operation is as if its chains ran in turn, so each goes on from its mark.
void Solver::finish_on_host(const Call& call) {
  const double start = now();
  double flops = 0;
  const auto run_at_home = [&](Step step) {
    if (step.kernel == Kernel::none) return;
    step.output = call.store_of(step.output).at_home(step.output);
    for (Matrix& input : std::span(step.operands).first(step.input_count))
      input = call.store_of(input).at_home(input);
    flops += step.flops();
    as_caller([&] { host::run(step, alone_, host::run_here); });
  };
  // Returns whether the factorisation can go on.
  const auto finish_chain = [&](const TileOperation& part, Index chain, Call::Mark mark) {
    if (mark.stage == Call::Mark::refused) return false;
    cancellation_.check();
    try {
      for (const Index stages = part.chain(chain).stages; mark.stage < stages; ++mark.stage) {
        part.stage(chain, mark.stage, [&](const Step& step) {
          mark.step > 0 ? void(--mark.step) : run_at_home(step);
        });
      }
    } catch (const std::exception&) {
      if (*call.info == 0) throw;
      return false;
    }
    return true;
  };
  bool goes_on = true;
  for (std::size_t part = 0; goes_on && part < call.parts.size(); ++part) {
    for (std::size_t chain = 0; goes_on && chain < call.marks[part].size(); ++chain)
      goes_on = finish_chain(call.parts[part], static_cast<Index>(chain), call.marks[part][chain]);
  }
  const double seconds = now() - start;
  engine_.host_totals().record(
      {.family = Family::panel, .seconds = seconds, .busy_seconds = seconds, .flops = flops});
}

Index Solver::cholesky(const Matrix& a) {
  if (a.rows() == 0) return 0;
  // The transpose of a Hermitian matrix is Hermitian, and its L is U transposed.
  Matrix lower = a.transpose(a.is_upper());
  lower.structure = Structure::triangular;
  const double flops = square_flops(a, a) / 3;
  const Route route = route_of_factors(a, flops);
  const Index edge =
      route == Route::offloaded ? engine_.registry().blocking().cholesky_edge(a.rows()) : 0;
  const auto whole = [&](Route why) {
    Index info = 0;
    on_host(why, flops, [&] { info = host::cholesky(lower); });
    return info;
  };
  if (edge == 0 || edge >= a.rows()) return whole(route);
  if (engine_.configuration().verify)
    return as_caller([&] { return host::cholesky(lower, through_engine(edge / 2, flops)); });
  const std::optional<Index> info = run(
      lower,
      [&](Tiled& tiled) {
        MatrixRegistry& registry = engine_.registry();
        const Grid grid = tiled.borrow(registry, lower, edge, edge);
        tiled.call->parts = {tiled::cholesky(grid, false, tiled.call->info.get(),
                                             registry.blocking().block_side(grid, a.bytes() / 2))};
      },
      flops);
  return info ? *info : whole(Route::failed);
}

Index Solver::lu(const Matrix& a, std::vector<Pivot>& pivots) {
  if (a.rows() > std::numeric_limits<Pivot>::max())
    throw Failure(Fault::argument, "m is {}, but LU takes under 2^31 rows", a.rows());
  const Index order = std::min(a.rows(), a.columns());
  pivots.resize(static_cast<std::size_t>(order));
  if (order == 0) return 0;
  const double flops = lu_flops(a);
  const Route route = route_of_factors(a, flops);
  const Index best =
      route == Route::offloaded ? engine_.registry().blocking().best_panel_width(order) : 0;
  const auto whole = [&](Route why) {
    Index info = 0;
    on_host(why, flops, [&] { info = host::lu(a, pivots.data()); });
    return info;
  };
  if (best == 0 || best >= a.columns()) return whole(route);

  MatrixRegistry& registry = engine_.registry();
  const Index width = std::min(best, registry.blocking().widest_panel(a.rows(), a.type));
  const Index narrowest = std::min(best, rules::narrowest_panel);
  if (width < narrowest || engine_.configuration().verify) {
    const host::Runner runner =
        through_engine(engine_.configuration().verify ? best / 2 : narrowest, flops);
    return as_caller([&] { return host::lu(a, pivots.data(), runner); });
  }
  const std::optional<Index> info = run(
      a,
      [&](Tiled& tiled) {
        const Grid grid = tiled.borrow(registry, a, a.rows(), width);
        const Grid swaps = tiled.borrow(
            registry, Matrix::borrow(pivots.data(), Type::f32, order, 1, order), width, 1);
        tiled.call->parts = tiled::lu(grid, swaps, pivots.data(), tiled.call->info.get(),
                                      registry.blocking().panels_together(grid));
      },
      flops);
  return info ? *info : whole(Route::failed);
}

bool Solver::goes_by_columns(const Matrix& b) const {
  return b.columns() <= most_sides_by_columns && !engine_.sends_everything();
}

void Solver::solve(const Matrix& t, const Matrix& b) {
  const double flops = square_flops(t, b);
  if (flops == 0) return;
  const Product product = level3::triangular(Formula::triangular_solve, true, 1, t, b);
  if (goes_by_columns(b)) {
    on_host(Route::small, flops, [&] {
      for (Index j = 0; j < b.columns(); ++j) {
        const Matrix column = b.block({0, b.rows()}, {j, 1});
        // It writes the column only when it has solved a copy.
        if (runs_short([&] { host::substitute(t, column, pool_for(t)); }))
          host::run(level3::triangular(Formula::triangular_solve, true, 1, t, column));
      }
    });
  } else if (b.columns() < rules::least_sides_for_devices && !engine_.sends_everything()) {
    on_host(Route::small, flops, [&] { host::run(product); });
  } else {
    through_devices(product, flops);
  }
}

void Solver::cholesky_solve(const Matrix& factor, const Matrix& b) {
  Matrix l = factor.transpose(factor.is_upper()).conjugate(factor.is_upper());
  l.structure = Structure::triangular;
  solve(l, b);
  solve(l.transpose().conjugate(), b);
}

void Solver::lu_solve(const Matrix& factors, bool transposed, std::span<const Pivot> pivots,
                      const Matrix& b) {
  if (b.bytes() == 0) return;
  // op(A) is P L U, or U' L' P'.
  const auto structure = [](bool unit) {
    return unit ? Structure::unit_triangular : Structure::triangular;
  };
  if (!transposed) host::swap_rows(b, 0, pivots, false, pool_for(b));
  begun_ |= !transposed;
  solve(triangle_of(factors, true, structure(!transposed)), b);
  solve(triangle_of(factors, false, structure(transposed)), b);
  if (transposed) host::swap_rows(b, 0, pivots, true, pool_for(b));
}

void Solver::subtract_product(const Matrix& a, const Matrix& x, const Matrix& r) {
  const double flops = 2 * square_flops(a, x);
  if (!goes_by_columns(x)) return through_devices(level3::gemm(-1, a, x, 1, r), flops);
  on_host(Route::small, flops, [&] {
    const Range all{0, x.rows()};
    for (Index j = 0; j < x.columns(); ++j)
      host::subtract_product(a, x.block(all, {j, 1}), r.block(all, {j, 1}), pool_for(a));
  });
}

}  // namespace tessera
