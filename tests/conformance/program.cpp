#include "program.hpp"

#include "factors.hpp"

namespace conformance {
namespace {

constexpr std::int64_t most_variables = 14;
// A sum up to this, times any of the scalars, plus as much again, is still exact.
constexpr double exact_sum = 0x1p20;

constexpr const char* shear_source = R"(
__kernel void shear(TESSERA_TILE, TESSERA_RESULT(float, c), TESSERA_INPUT(float, a), float shift) {
  TESSERA_AT(c) = TESSERA_AT(a) - 2 * TESSERA_AT(c) + (float)((TESSERA_ROW + 3 * TESSERA_COLUMN) % 5) + shift;
})";

Complex repeated_at(const Dense& x, std::int64_t i, std::int64_t j) {
  return x(x.rows == 1 ? 0 : i, x.columns == 1 ? 0 : j);
}

Dense sums_of_rows(const Dense& x) { return x * constant(x.columns, 1, 1); }

}  // namespace

const std::vector<Program::Step> Program::steps{
    {"multiply", &Program::multiply, 5},
    {"fill", &Program::fill, 1},
    {"copy", &Program::copy, 3},
    {"combine", &Program::combine, 4},
    {"sum", &Program::sum, 2},
    {"norm", &Program::norm, 1},
    {"apply", &Program::apply, 1},
    {"trsm", &Program::solve_triangular, 1},
    {"cholesky", &Program::solve_by_cholesky, 1},
    {"lu", &Program::solve_by_lu, 1},
    {"place", &Program::place, 2},
    {"prefetch", &Program::prefetch, 1},
    {"map", &Program::map, 3},
    {"destroy", &Program::destroy, 1},
    {"wait", &Program::wait, 1},
};

Program::Program(const Fixture& fixture, std::uint64_t stream, std::vector<tessera_type> types,
                 std::vector<std::int64_t> sizes, bool with_kernels)
    : rig_(fixture),
      rng_(stream),
      types_(std::move(types)),
      sizes_(std::move(sizes)),
      devices_(fixture.opencl_devices()) {
  if (with_kernels && !devices_.empty()) kernel_.emplace(fixture.handle(), shear_source, "shear");
}

std::string Program::run(int rounds) {
  std::string history;
  try {
    for (int round = 0; round < rounds; ++round) {
      std::vector<Step> left;
      for (const Step& step : steps) left.insert(left.end(), step.weight, step);
      while (!left.empty()) {
        std::swap(left.back(), left[rng_.between(0, std::ssize(left) - 1)]);
        history += join(" ", left.back().name);
        (this->*left.back().take)();
        left.pop_back();
      }
    }
    history += " end";
    for (const Variable& x : live_) verify(*x);
    for (const Variable& x : retired_) verify(*x);
    for (const tessera::Event& event : events_) event.wait();
  } catch (const std::exception& error) {
    return join(error.what(), ", after", history);
  }
  return "";
}

template <class Function, class... Arguments>
void Program::call(Function function, const Arguments&... arguments) {
  if (rng_.between(0, 2) == 0) return require_ok(function(rig_.handle(), arguments..., nullptr));
  tessera::Event event = start(function, rig_, arguments...);
  if (rng_.toss()) events_.push_back(std::move(event));
}

void Program::define(const Variable& x, const Dense& values) {
  x->model = rounded(values, x->matrix.type());
}

void Program::verify(const Modelled& x) const {
  const std::string error = difference(x.matrix.read(), x.model);
  if (!error.empty()) throw std::runtime_error(join(format_of(x.matrix.type()).name, " ", error));
}

Program::Variable Program::make(tessera_type type, const Dense& values) {
  if (std::ssize(live_) == most_variables) destroy();
  ResidentMatrix matrix(rig_, type, values.rows, values.columns, rng_.layout());
  if (largest(values) != 0) matrix.write(values);
  return live_.emplace_back(std::make_shared<Modelled>(Modelled{std::move(matrix), values}));
}

std::string Program::any_device(tessera_type type, bool or_host) {
  std::vector<Device> able = devices_;
  if (format_of(type).real == TESSERA_F64) std::erase_if(able, std::not_fn(&Device::fp64));
  return able.empty() || (or_host && rng_.between(0, 3) == 0) ? "host" : rng_.one_of(able).id;
}

Program::Variable Program::any_variable() {
  return live_.empty() ? result(any_type(), sizes_[0], sizes_[0], {}) : rng_.one_of(live_);
}

Program::Variable Program::find(tessera_type type, std::int64_t rows, std::int64_t columns,
                                const std::function<bool(const Variable&)>& suits) {
  std::vector<Variable> found = live_;
  if (shared_) found.push_back(shared_);
  std::erase_if(found, [&](const Variable& x) {
    return x->matrix.type() != type || x->model.rows != rows || x->model.columns != columns ||
           !suits(x);
  });
  return found.empty() ? nullptr : rng_.one_of(found);
}

Program::Variable Program::input(tessera_type type, std::int64_t rows, std::int64_t columns,
                                 double most, tessera_transpose transpose) {
  if (transpose != plain) std::swap(rows, columns);
  const Variable found = find(type, rows, columns, [&](const Variable& x) {
    const double size = largest(x->model);
    return size > 0 && size <= most;
  });
  return found ? found : make(type, random_integers(rng_, type, rows, columns));
}

Program::Variable Program::result(tessera_type type, std::int64_t rows, std::int64_t columns,
                                  const std::vector<Variable>& others, std::optional<double> most) {
  const Variable found = find(type, rows, columns, [&](const Variable& x) {
    return x != shared_ && std::ranges::count(others, x) == 0 &&
           (!most || largest(x->model) <= *most);
  });
  return found && rng_.between(0, 3) > 0 ? found : make(type, Dense(rows, columns));
}

Program::Variable Program::repeated(tessera_type type, std::int64_t rows, std::int64_t columns,
                                    double most) {
  if (rng_.between(0, 4) == 0) rows = 1;
  if (rng_.between(0, 4) == 0) columns = 1;
  return input(type, rows, columns, most);
}

void Program::multiply() {
  const tessera_type type = any_type();
  const std::int64_t m = any_size(), n = any_size(), k = any_size();
  const tessera_transpose trans_a = rng_.transpose(), trans_b = rng_.transpose();
  const Complex alpha = random_integer(rng_, type),
                beta = rng_.toss() ? 0 : random_integer(rng_, type);
  const Variable a = input(type, m, k, exact_sum / (5.0 * k), trans_a);
  const Variable b = input(type, k, n, exact_sum / (std::max(largest(a->model), 1.0) * k), trans_b);
  const Variable c = result(rng_.toss() ? type : scalar_type(type), m, n, {a, b},
                            beta == 0.0 ? std::nullopt : std::optional(exact_sum));
  call(tessera_matrix_multiply, trans_a, trans_b, scalar(alpha), a->matrix, b->matrix, scalar(beta),
       c->matrix);
  Dense sum = scaled(alpha, op(a->model, trans_a) * op(b->model, trans_b));
  if (beta != 0.0) add(sum, beta, c->model);
  define(c, sum);
}

void Program::fill() {
  const Variable c = any_variable();
  const Complex value = random_integer(rng_, c->matrix.type());
  call(tessera_matrix_fill, scalar(value), c->matrix);
  define(c, constant(c->model.rows, c->model.columns, value));
}

void Program::copy() {
  const Variable a = any_variable();
  const tessera_transpose transpose = rng_.transpose();
  const Dense values = op(a->model, transpose);
  tessera_type type = any_type();
  if (is_complex(a->matrix.type()) && !is_complex(type)) type = a->matrix.type();
  const Variable c = result(type, values.rows, values.columns, {transpose == plain ? nullptr : a});
  call(tessera_matrix_copy, transpose, a->matrix, c->matrix);
  define(c, values);
}

void Program::combine() {
  const tessera_type type = any_type();
  const std::int64_t m = any_size(), n = any_size();
  const bool product = rng_.toss();
  const Complex alpha = random_integer(rng_, type), beta = random_integer(rng_, type);
  const Variable a = repeated(type, m, n, exact_sum / 5);
  const Variable b =
      repeated(type, m, n, exact_sum / (product ? std::max(largest(a->model), 1.0) : 1));
  const Variable c = result(type, m, n, {});
  if (product) {
    call(tessera_matrix_hadamard, scalar(alpha), a->matrix, b->matrix, c->matrix);
  } else {
    call(tessera_matrix_add, scalar(alpha), a->matrix, scalar(beta), b->matrix, c->matrix);
  }
  define(c, tabulate(m, n, [&](auto i, auto j) {
           const Complex x = repeated_at(a->model, i, j), y = repeated_at(b->model, i, j);
           return product ? alpha * x * y : alpha * x + beta * y;
         }));
}

void Program::sum() {
  const tessera_type type = any_type();
  const std::int64_t m = any_size(), n = any_size();
  const Variable a = input(type, m, n, exact_sum / std::max(m, n));
  const bool of_rows = rng_.toss();
  const Variable sums = result(scalar_type(type), of_rows ? m : 1, of_rows ? 1 : n, {a});
  call(of_rows ? tessera_matrix_row_sums : tessera_matrix_column_sums, a->matrix, sums->matrix);
  define(sums, of_rows ? sums_of_rows(a->model) : constant(1, m, 1) * a->model);
}

// Only the norms that need no square root.
void Program::norm() {
  tessera_type type = any_type();
  if (is_complex(type)) type = format_of(type).real;
  const std::int64_t m = any_size(), n = any_size();
  const Variable a = input(type, m, n, exact_sum / std::max(m, n));
  const auto kind =
      rng_.one_of<tessera_norm>({TESSERA_NORM_ONE, TESSERA_NORM_INFINITY, TESSERA_NORM_MAX});
  const Variable c = result(format_of(any_type()).real, 1, 1, {a});
  call(tessera_matrix_norm, kind, a->matrix, c->matrix);
  Dense sizes = tabulate(m, n, [&](auto i, auto j) { return std::abs(a->model(i, j).real()); });
  if (kind != TESSERA_NORM_MAX)
    sizes = sums_of_rows(op(sizes, kind == TESSERA_NORM_ONE ? TESSERA_TRANSPOSE : plain));
  define(c, constant(1, 1, largest(sizes)));
}

void Program::apply() {
  if (!kernel_) return;
  const std::int64_t m = any_size(), n = any_size();
  const Variable a = repeated(TESSERA_F32, m, n, exact_sum);
  const Variable c = result(TESSERA_F32, m, n, {a}, exact_sum);
  const auto shift = static_cast<float>(rng_.between(-3, 3));
  const tessera_argument argument{sizeof shift, &shift};
  tessera_matrix* const inputs[] = {a->matrix};
  call(tessera_matrix_apply, kernel_->handle(), c->matrix, inputs, 1, &argument, 1);
  define(c, tabulate(m, n, [&](auto i, auto j) {
           return repeated_at(a->model, i, j) - 2.0 * c->model(i, j) +
                  Complex((i + 3 * j) % 5 + shift);
         }));
}

Program::Variable Program::right_hand_side(const Modelled& a, tessera_side side,
                                           tessera_transpose transpose) {
  const tessera_type type = a.matrix.type();
  const std::int64_t n = a.model.rows, count = any_size();
  const bool left = side == TESSERA_LEFT;
  const Variable x = input(type, left ? n : count, left ? count : n, largest_exact_solution(n));
  Variable b = result(type, x->model.rows, x->model.columns, {x});
  call(tessera_matrix_multiply, left ? transpose : plain, left ? plain : transpose, scalar(1),
       left ? a.matrix : x->matrix, left ? x->matrix : a.matrix, scalar(0), b->matrix);
  b->model = x->model;
  return b;
}

void Program::solve_triangular() {
  const tessera_type type = solvable_type();
  const tessera_side side = rng_.toss() ? TESSERA_LEFT : TESSERA_RIGHT;
  const tessera_diagonal diagonal = rng_.toss() ? TESSERA_UNIT : TESSERA_NON_UNIT;
  const tessera_uplo uplo = rng_.uplo();
  const tessera_transpose transpose = rng_.transpose();
  Dense t = random_triangle(rng_, type, uplo, any_size());
  Dense seen = triangle_of(t, uplo, NAN);
  for (std::int64_t i = 0; i < t.rows && diagonal == TESSERA_UNIT; ++i) {
    t(i, i) = 1;
    seen(i, i) = NAN;
  }
  const Variable b =
      right_hand_side({ResidentMatrix(rig_, type, t, rng_.layout()), t}, side, transpose);
  call(tessera_matrix_trsm, side, uplo, transpose, diagonal,
       ResidentMatrix(rig_, type, seen, rng_.layout()), b->matrix);
}

void Program::solve_by_cholesky() {
  const tessera_type type = solvable_type();
  const tessera_uplo uplo = rng_.uplo();
  const Factored known = known_cholesky(rng_, type, uplo, any_size());
  Modelled a{ResidentMatrix(rig_, type, known.a, rng_.layout()), known.factors};
  const Variable b = right_hand_side(a, TESSERA_LEFT, plain);
  call(tessera_matrix_cholesky, uplo, a.matrix);
  call(tessera_matrix_cholesky_solve, uplo, a.matrix, b->matrix);
  retired_.push_back(std::make_shared<Modelled>(std::move(a)));
}

void Program::solve_by_lu() {
  const tessera_type type = solvable_type();
  const tessera_transpose transpose = rng_.transpose();
  const std::int64_t n = any_size();
  const Factored known = known_lu(rng_, type, n, n);
  Modelled a{ResidentMatrix(rig_, type, known.a, rng_.layout()), known.factors};
  const Variable b = right_hand_side(a, TESSERA_LEFT, transpose);
  call(tessera_matrix_lu, a.matrix);
  call(tessera_matrix_lu_solve, transpose, a.matrix, b->matrix);
  if (rng_.toss()) retired_.push_back(std::make_shared<Modelled>(std::move(a)));
}

void Program::place() {
  const Variable x = any_variable();
  const auto placement =
      static_cast<tessera_placement>(rng_.between(TESSERA_AUTOMATIC, TESSERA_COLUMN_SHARDS));
  // Pinned to the host it would be computed there, where the tests want proof of the devices' work.
  const std::string device = any_device(x->matrix.type(), false);
  call(tessera_matrix_place, x->matrix, placement,
       placement == TESSERA_PINNED ? device.c_str() : nullptr);
}

void Program::prefetch() {
  const Variable x = any_variable();
  const std::string device = any_device(x->matrix.type(), true);
  call(tessera_matrix_prefetch, x->matrix, rng_.between(0, 2) > 0 ? device.c_str() : nullptr);
}

void Program::map() {
  const Variable x = any_variable();
  const tessera_type type = x->matrix.type();
  const std::int64_t m = x->model.rows, n = x->model.columns;
  switch (rng_.between(0, 2)) {
    case 0:
      return verify(*x);
    case 1:
      x->model = random_integers(rng_, type, m, n);
      return x->matrix.write(x->model);
    default:
      const std::int64_t i = rng_.between(0, m - 1), j = rng_.between(0, n - 1);
      x->model(i, j) = random_integer(rng_, type);
      x->matrix.change(i, j, x->model(i, j));
  }
}

void Program::destroy() {
  const Variable x = any_variable();
  std::erase(live_, x);
  if (rng_.between(0, 2) > 0) retired_.push_back(x);
}

void Program::wait() {
  if (events_.empty() || rng_.between(0, 3) == 0) {
    require_ok(tessera_engine_wait(rig_.handle()));
    for (const tessera::Event& event : events_) {
      if (!event.done()) throw std::runtime_error("a call outlasts tessera_engine_wait");
    }
  } else {
    events_[rng_.between(0, std::ssize(events_) - 1)].wait();
  }
}

}  // namespace conformance
