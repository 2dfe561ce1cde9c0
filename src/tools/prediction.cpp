#include "tools/prediction.hpp"

#include <algorithm>

#include "api/arguments.hpp"
#include "ops/gemm.hpp"
#include "ops/level3.hpp"
#include "ops/tiled.hpp"
#include "ops/triangular.hpp"
#include "plan/rules.hpp"

namespace tessera {
namespace {

// A home in a device's SVM.
class ImaginedHome final : public SharedBuffer {
 public:
  explicit ImaginedHome(bool coherent) : coherent_(coherent) {}
  [[nodiscard]] std::byte* data() const override { return nullptr; }
  [[nodiscard]] bool coherent() const override { return coherent_; }
  void to_host() override {}
  void to_device() override {}

 private:
  bool coherent_;
};

Matrix imagined(Type type, Index rows, Index columns, tessera_transpose trans = 0) {
  return view_of({'A', nullptr, std::max(rows, columns), trans != 0 ? trans : TESSERA_NO_TRANSPOSE},
                 type, TESSERA_COLUMN_MAJOR, rows, columns, false);
}

// The products that a level-3 routine comes down to.
std::vector<Product> passes_of(const Request& q) {
  const auto structured = [&](const Matrix& view, Structure structure) {
    return with_structure(view, structure, q.uplo, TESSERA_COLUMN_MAJOR);
  };
  const bool hermitian =
      q.routine == Routine::hemm || q.routine == Routine::herk || q.routine == Routine::her2k;
  const Structure symmetry = hermitian ? Structure::hermitian : Structure::symmetric;
  Matrix c = imagined(q.type, q.m, q.n);
  if (q.routine == Routine::symm || q.routine == Routine::hemm) {
    const Matrix square = structured(imagined(q.type, q.k, q.k), symmetry);
    const Matrix b = imagined(q.type, q.m, q.n);
    return {is_left(q.side) ? level3::gemm(1, square, b, 0, c) : level3::gemm(1, b, square, 0, c)};
  }
  if (q.routine == Routine::trmm || q.routine == Routine::trsm) {
    return {level3::triangular(
        q.routine == Routine::trsm ? Formula::triangular_solve : Formula::triangular_product,
        is_left(q.side), 1,
        structured(imagined(q.type, q.k, q.k, q.trans_a), triangle_from(q.diagonal)), c)};
  }
  Matrix a = imagined(q.type, q.m, q.k, q.trans_a);
  if (q.routine == Routine::syrk || q.routine == Routine::herk)
    return {level3::rank_k(1, a, 0, structured(c, symmetry))};
  if (q.routine == Routine::syr2k || q.routine == Routine::her2k) {
    const auto both =
        level3::rank_2k(1, a, imagined(q.type, q.m, q.k, q.trans_a), 0, structured(c, symmetry));
    return {both.begin(), both.end()};
  }
  Matrix b = imagined(q.type, q.k, q.n, q.trans_b);
  if (q.routine == Routine::gemmt) c = structured(c, Structure::triangular);
  if (q.count > 1) {
    for (Matrix* one : {&a, &b, &c}) one->items = {q.count, one->rows() * one->columns()};
  }
  return {level3::gemm(1, a, b, 0, c)};
}

class Forecaster {
 public:
  Forecaster(const Request& request, const MachineModel& model, const Configuration& configuration)
      : q_(request),
        model_(model),
        configuration_(configuration),
        blocking_(configuration),
        rehearsal_(model, request.type, configuration.split != Split::planned) {
    for (const Worker& worker : rehearsal_.workers()) {
      if (worker.device->info().is_host()) continue;
      devices_.push_back(worker);
      blocking_.add(worker.device->info(), worker.budget);
    }
  }

  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;
  // A tile's version holds the call that made it, and that holds the store.
  ~Forecaster() {
    for (const std::shared_ptr<Store>& one : stores_) one->tiles.clear();
  }

  Prediction run() {
    const Routine routine = q_.routine;
    if (routine == Routine::potrf || routine == Routine::posv) {
      cholesky();
    } else if (routine == Routine::getrf || routine == Routine::gesv) {
      lu(routine == Routine::gesv ? q_.m : q_.n);
    } else if (q_.resident) {
      resident_product();
    } else {
      multiply(passes_of(q_));
    }
    if (routine == Routine::posv || routine == Routine::gesv) {
      substitute(true);
      substitute(false);
    }
    result_.seconds = rehearsal_.seconds();
    result_.tallies = rehearsal_.tallies();
    return result_;
  }

 private:
  // ---- The caller's memory, as in Engine and Execution

  bool offloads(double flops) {
    if (devices_.empty()) return false;
    double delay = INFINITY;
    for (const Worker& device : devices_) {
      const Profile& profile = device.model.fastest();
      delay = std::min(delay, profile.launch_seconds + 3 * profile.transfer_latency);
    }
    const double break_even = delay * model_.host.model.fastest().best_rate();
    const bool pays = flops >= configuration_.min_flops.value_or(
                                   std::max(rules::never_worth_offloading, break_even));
    result_.too_small |= !pays;
    return pays && (configuration_.min_flops || !rules::is_best_left_alone(rehearsal_.workers()));
  }

  void multiply(const std::vector<Product>& passes) {
    const Product& first = passes.front();
    const bool whole = first.formula == Formula::general && first.c.structure == Structure::general;
    const double flops = first.work().flops() / (whole ? 1 : 2);
    const bool planned = offloads(flops * static_cast<double>(passes.size()));
    for (const Product& pass : passes) {
      planned ? stream(pass)
              : rehearsal_.run_on_host(Family::blas, flops, host_seconds(model_.host, pass));
    }
  }

  void stream(Product product) {
    const std::vector<Worker> workers = rehearsal_.workers();
    Index repeats = 1;
    if (product.is_batch() && !batches_well(product, workers, configuration_.tile)) {
      repeats = product.c.items.count;
      product = product.item(0);
      product.a.items = product.b.items = product.c.items = {};
    }
    const Plan plan = rules::first_plan(product, workers, configuration_);
    if (plan.splits_k) product = product.as_partial();
    if (result_.shares.empty()) {
      result_.shares = plan.shares;
      result_.splits_k = plan.splits_k;
    }
    for (; repeats > 0; --repeats) {
      const std::unique_ptr<Operation> operation =
          product.formula == Formula::general
              ? std::unique_ptr<Operation>(std::make_unique<Gemm>(product, workers.size()))
              : std::make_unique<Triangular>(product, workers.size());
      for (const Share& share : plan.shares) operation->add(share);
      Job job(product, *operation);
      job.takers = plan.takers;
      rehearsal_.run(job);
    }
  }

  // One of the two triangular solves that follow a factorisation.
  void substitute(bool lower) {
    const Matrix t = triangle_of(imagined(q_.type, q_.m, q_.m), lower);
    const Product solve =
        level3::triangular(Formula::triangular_solve, true, 1, t, imagined(q_.type, q_.m, q_.n));
    if (q_.n >= rules::least_sides_for_devices || configuration_.min_flops == 0)
      return multiply({solve});
    // Few right-hand sides take about as long as reading the triangle.
    const double sweep = host_seconds(model_.host, Step::of(Kernel::copy, t)) / 2;
    rehearsal_.run_on_host(Family::blas, solve.work().flops() / 2, sweep);
  }

  // ---- Tiles that stay, as in Solver, MatrixRegistry and the resident calls

  Grid store(const Matrix& matrix, Index tile_rows, Index tile_columns, Store::Home home) {
    const Grid grid{matrix, tile_rows, tile_columns};
    if (grid.tiles() > Rehearsal::most_commands / 8) throw Rehearsal::too_long();
    stores_.push_back(std::make_shared<Store>(matrix, tile_rows, tile_columns, std::move(home)));
    return {stores_.back()->shape(), tile_rows, tile_columns};
  }

  Grid temporary(const Matrix& matrix, Index tile_rows, Index tile_columns) {
    return store(matrix, tile_rows, tile_columns, {.memory = allocate_host(1)});
  }

  // It lies on the fastest device, as a prefetch leaves it.
  Grid resident(Index rows, Index columns) {
    Store::Home home{.memory = allocate_host(1)};
    for (const Worker& device : devices_) {
      const SvmLevel level = device.device->svm_in_use();
      if (home.shared || level == SvmLevel::none || !device.device->info().shares_host_memory ||
          (level == SvmLevel::coarse && devices_.size() > 1)) {
        continue;
      }
      home = {.shared = std::make_unique<ImaginedHome>(level != SvmLevel::coarse),
              .device = device.index};
    }
    const Index edge = blocking_.edge();
    const Grid grid = store(imagined(q_.type, rows, columns), edge, edge, std::move(home));
    const auto rate = [](const Worker& worker) { return worker.model.fastest().best_rate(); };
    if (!devices_.empty())
      submit({tiled::fetch(grid, std::ranges::max_element(devices_, {}, rate)->index)});
    rehearsal_.start_counting();
    return grid;
  }

  void submit(std::vector<TileOperation> parts) {
    const auto call = std::make_shared<Call>();
    call->stores = stores_;
    call->parts = std::move(parts);
    rehearsal_.run(call);
    if (call->error) throw Failure(*call->error);
  }

  void note_tiles(const Grid& grid, Index steps) {
    if (grid.tiles() * steps > Rehearsal::most_commands) throw Rehearsal::too_long();
    result_.tile_rows = std::min(grid.tile_rows, grid.matrix.rows());
    result_.tile_columns = std::min(grid.tile_columns, grid.matrix.columns());
  }

  void resident_product() {
    const auto operand = [&](Index rows, Index columns, tessera_transpose trans) {
      const bool turned = is_transposed(trans, "trans");
      return (turned ? resident(columns, rows) : resident(rows, columns)).transpose(turned);
    };
    const Grid a = operand(q_.m, q_.k, q_.trans_a);
    const Grid b = operand(q_.k, q_.n, q_.trans_b);
    const Grid c = resident(q_.m, q_.n);
    note_tiles(c, a.columns());
    const Index side =
        blocking_.block_side(c, a.matrix.bytes() + b.matrix.bytes() + c.matrix.bytes());
    if (!is_half(q_.type)) return submit({tiled::product(1, a, b, 0, c, side)});
    const Grid sum = temporary(imagined(Type::f32, q_.m, q_.n), c.tile_rows, c.tile_columns);
    submit({tiled::product(1, a, b, 0, sum, side),
            tiled::each_tile(Step::of(Kernel::add, {}), {sum}, c)});
  }

  void factor_on_host(const Step& step) {
    rehearsal_.run_on_host(Family::panel, step.flops(), host_seconds(model_.host, step));
  }

  void cholesky() {
    const bool upper = !is_lower(q_.uplo);
    if (q_.resident) {
      const Grid a = resident(q_.m, q_.m);
      note_tiles(a, a.rows() / 6);
      return submit({tiled::cholesky(a.transpose(upper), true, nullptr,
                                     blocking_.block_side(a, a.matrix.bytes()))});
    }
    const Matrix whole = triangle_of(imagined(q_.type, q_.m, q_.m), !upper);
    const Step at_once = Step::of(Kernel::cholesky, whole);
    const Index edge = blocking_.cholesky_edge(q_.m);
    if (!offloads(at_once.flops()) || edge >= q_.m) return factor_on_host(at_once);
    const Grid a = store(whole, edge, edge, {});
    note_tiles(a, a.rows() / 6);
    submit({tiled::cholesky(a.transpose(upper), false, nullptr,
                            blocking_.block_side(a, whole.bytes() / 2)),
            tiled::fetch(a, the_host)});
  }

  void lu(Index columns) {
    const Matrix whole = imagined(q_.type, q_.m, columns);
    const Index order = std::min(q_.m, columns);
    const Index widest = blocking_.widest_panel(q_.m, q_.type);
    const auto factor = [&](const Grid& a) {
      note_tiles(a, a.columns());
      // The steps compute addresses in it.
      pivots_.resize(static_cast<std::size_t>(order));
      const Matrix list = imagined(Type::f32, order, 1);
      const Grid swaps =
          q_.resident ? temporary(list, a.tile_columns, 1) : store(list, a.tile_columns, 1, {});
      return tiled::lu(a, swaps, pivots_.data(), nullptr, blocking_.panels_together(a));
    };
    if (q_.resident) {
      const Grid a = resident(q_.m, columns);
      const Grid panels = temporary(
          whole, q_.m, std::min(blocking_.best_panel_width(q_.m), std::max<Index>(8, widest)));
      std::vector<TileOperation> parts = factor(panels);
      parts.insert(parts.begin(), tiled::recut(a, panels));
      parts.push_back(tiled::recut(panels, a));
      return submit(parts);
    }
    const Index best = blocking_.best_panel_width(order);
    if (!offloads(lu_flops(whole)) || best >= columns)
      return factor_on_host(Step::of(Kernel::lu, whole));
    if (widest < std::min(best, rules::narrowest_panel)) {
      throw Failure(Fault::argument,
                    "a device holds panels of only {} columns of this LU, so it would recurse on "
                    "the host, which cannot be predicted; raise device-memory",
                    widest);
    }
    const Grid a = store(whole, q_.m, std::min(best, widest), {});
    std::vector<TileOperation> parts = factor(a);
    parts.push_back(tiled::fetch(a, the_host));
    submit(parts);
  }

  const Request& q_;
  const MachineModel& model_;
  const Configuration& configuration_;
  rules::Blocking blocking_;
  std::vector<Worker> devices_;  // the members but for the host
  std::vector<Pivot> pivots_;
  Rehearsal rehearsal_;
  std::vector<std::shared_ptr<Store>> stores_;
  Prediction result_;
};

}  // namespace

Prediction prediction(const Request& request, const MachineModel& model,
                      const Configuration& configuration) {
  return Forecaster(request, model, configuration).run();
}

}  // namespace tessera
