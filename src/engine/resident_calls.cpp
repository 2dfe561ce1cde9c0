#include "engine/resident_calls.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "api/arguments.hpp"
#include "ops/tiled.hpp"

namespace tessera::resident {
namespace {

// As the type's arithmetic has it, so that what is zero there counts as zero.
Scalar scalar_for(Scalar value, const Grid& result, const char* name) {
  const Type type = result.matrix.type;
  if (value.imag() != 0 && !is_complex(type)) {
    throw Failure(Fault::argument, "{} has the imaginary part {}, but the result is {}", name,
                  value.imag(), name_of(type));
  }
  return with_real(type, [&]<class T>(T) { return Scalar(std::complex<T>(value)); });
}

bool same_matrix(const Grid& one, const Grid& other) {
  return one.matrix.region.matrix == other.matrix.region.matrix;
}

void check_distinct(const Grid& result, const char* result_name, const Grid& input,
                    const char* input_name) {
  if (!same_matrix(result, input)) return;
  throw Failure(Fault::argument, "{} is the same matrix as {}; give the result its own",
                result_name, input_name);
}

void check_shape(const Grid& grid, std::string_view name, Index rows, Index columns) {
  if (grid.matrix.rows() == rows && grid.matrix.columns() == columns) return;
  throw Failure(Fault::argument, "{} is {} by {}, but must be {} by {}", name, grid.matrix.rows(),
                grid.matrix.columns(), rows, columns);
}

void check_type(const Grid& grid, const char* name, Type type) {
  if (grid.matrix.type == type) return;
  throw Failure(Fault::argument, "the type of {} is {}, but must be {}", name,
                name_of(grid.matrix.type), name_of(type));
}

void check_repeatable(const Grid& input, std::string_view name, const Grid& c) {
  const Matrix& x = input.matrix;
  if ((x.rows() == 1 || x.rows() == c.matrix.rows()) &&
      (x.columns() == 1 || x.columns() == c.matrix.columns())) {
    return;
  }
  throw Failure(Fault::argument,
                "{} is {} by {}, but C is {} by {}; each size must be that of C, or 1", name,
                x.rows(), x.columns(), c.matrix.rows(), c.matrix.columns());
}

void check_pair(const Grid& a, const Grid& b, const Grid& c) {
  check_type(a, "A", c.matrix.type);
  check_type(b, "B", c.matrix.type);
  check_repeatable(a, "A", c);
  check_repeatable(b, "B", c);
}

void check_factorable(const Grid& a, const char* name, bool square) {
  if (is_half(a.matrix.type)) {
    throw Failure(Fault::argument, "the type of {} is {}, but must be f32, f64, c64 or c128", name,
                  name_of(a.matrix.type));
  }
  if (square && a.matrix.rows() != a.matrix.columns()) {
    throw Failure(Fault::argument, "{} is {} by {}, but must be square", name, a.matrix.rows(),
                  a.matrix.columns());
  }
}

void check_system(const Grid& a, const char* name, const Grid& b, bool on_the_left = true) {
  check_factorable(a, name, true);
  check_type(b, "B", a.matrix.type);
  check_distinct(b, "B", a, name);
  const Index order = a.matrix.rows();
  check_shape(b, "B", on_the_left ? order : b.matrix.rows(),
              on_the_left ? b.matrix.columns() : order);
}

double elements_of(const Grid& grid) {
  return static_cast<double>(grid.matrix.rows()) * static_cast<double>(grid.matrix.columns());
}

double solve_flops(const Grid& t, const Grid& b) {
  const Index parts = parts_of(t.matrix.type);
  return elements_of(b) * static_cast<double>(t.matrix.rows() * parts * parts);
}

// C = the sum of the terms whose factor is not 0.
void combine(Submission& call, Scalar alpha, const Grid& a, Scalar beta, const Grid& b,
             const Grid& c) {
  if (alpha == 0.0 && beta != 0.0) return combine(call, beta, b, 0, a, c);
  std::vector<Grid> terms;
  if (alpha != 0.0) terms.push_back(a);
  if (beta != 0.0) terms.push_back(b);
  call.add(tiled::each_tile(Step::of(Kernel::add, {}, {}, alpha, beta), terms, c));
}

// Each tile is folded where it lies, so that only the small results have to meet.
void fold_rows(Submission& call, Reduction fold, const Grid& a, const Grid& c) {
  if (a.tiles() == 0) return combine(call, 0, c, 0, c, c);
  if (a.columns() == 1) return call.add(tiled::fold_rows(fold, a, c));
  const Grid parts = call.temporary(c.matrix.type, a.matrix.rows(), a.columns(), a.tile_rows, 1);
  call.add(tiled::fold_tiles(fold, a, parts));
  call.add(tiled::fold_rows(fold, parts, c));
}

Grid triangle(Grid grid, bool lower, Structure structure = Structure::triangular) {
  grid.matrix = triangle_of(grid.matrix, lower, structure);
  return grid;
}

void solve(Submission& call, bool on_the_left, const Grid& t, const Grid& b) {
  // (inv(T) B)' = B' inv(T')
  const Grid x = b.transpose(on_the_left);
  call.add(tiled::solve(t.transpose(on_the_left), x,
                        call.registry().blocking().block_side(x, call.bytes())));
  call.keep_trustworthy();
}

// A copy whose tiles are whole columns, in which rows can change places.
Grid in_columns(Submission& call, const Grid& a) {
  const Matrix& x = a.matrix;
  if (x.rows() > std::numeric_limits<Pivot>::max())
    throw Failure(Fault::argument, "the matrix has {} rows, but LU takes under 2^31", x.rows());
  MatrixRegistry& registry = call.registry();
  // A column that no device can hold goes to the host, which does not want it too narrow either.
  const Index width =
      std::min(registry.blocking().best_panel_width(x.rows()),
               std::max<Index>(8, registry.blocking().widest_panel(x.rows(), x.type)));
  const Grid columns = call.workspace(x.type, x.rows(), x.columns(), x.rows(), width);
  call.add(tiled::recut(a, columns));
  return columns;
}

// What a kernel may call the elements of a type. Other names are the caller's own, and pass.
void check_parameter(const std::string& parameter, Type type, std::string_view name) {
  constexpr std::array<std::string_view, type_count> own{"float*",   "double*", "float2*",
                                                         "double2*", "half*",   "ushort*"};
  const std::string_view wanted = own[static_cast<std::size_t>(type)];
  const bool known = std::ranges::count(own, parameter) > 0;
  if (!known || parameter == wanted || (type == Type::f16 && parameter == "ushort*")) return;
  throw Failure(Fault::argument, "{} is {}, which is {} in OpenCL C, but the kernel takes {}", name,
                name_of(type), wanted, parameter);
}

// Only the driver knows the size of a struct, or of a type under another name.
void check_value(std::string_view parameter, std::size_t bytes, std::size_t index) {
  constexpr std::array<std::pair<std::string_view, std::size_t>, 7> scalars{{{"char", 1},
                                                                             {"short", 2},
                                                                             {"half", 2},
                                                                             {"int", 4},
                                                                             {"float", 4},
                                                                             {"long", 8},
                                                                             {"double", 8}}};
  // A vector of three takes the room of four.
  constexpr std::array<std::pair<std::string_view, std::size_t>, 6> widths{
      {{"", 1}, {"2", 2}, {"3", 4}, {"4", 4}, {"8", 8}, {"16", 16}}};
  const std::string_view name = parameter.substr(parameter.starts_with('u') ? 1 : 0);
  for (const auto& [scalar, size] : scalars) {
    for (const auto& [suffix, width] : widths) {
      if (!name.starts_with(scalar) || name.substr(scalar.size()) != suffix ||
          bytes == size * width)
        continue;
      throw Failure(Fault::argument,
                    "argument {} has {} bytes, but the kernel takes {}, which has {}", index, bytes,
                    parameter, size * width);
    }
  }
}

}  // namespace

void multiply(Submission& call, Scalar alpha, const Grid& a, const Grid& b, Scalar beta,
              const Grid& c) {
  check_distinct(c, "C", a, "A");
  check_distinct(c, "C", b, "B");
  check_shapes(a.matrix, b.matrix, c.matrix);
  alpha = scalar_for(alpha, c, "alpha");
  beta = scalar_for(beta, c, "beta");
  const double flops = alpha == 0.0 ? 0 : Product{a.matrix, b.matrix, c.matrix}.work().flops();
  call.count_as(Routine::gemm, a.matrix.type, flops);
  if (flops == 0) {
    combine(call, beta, c, 0, c, c);
    return call.keep_trustworthy();
  }

  const Index side = call.registry().blocking().block_side(c, call.bytes());
  double rounding = 0;
  for (const Worker& worker :
       call.verifies() ? call.registry().devices(a.matrix.type) : std::vector<Worker>())
    rounding = std::max(rounding, worker.device->info().input_rounding(a.matrix.type));
  const auto product = [&](double factor, Scalar old_factor, const Grid& into) {
    call.add(call.verifies() ? tiled::checked_product(factor, a, b, into, side, rounding)
                             : tiled::product(factor, a, b, old_factor, into, side));
  };
  if (alpha.imag() == 0 && !is_half(c.matrix.type) && (beta == 0.0 || !call.verifies()))
    return product(alpha.real(), beta, c);
  // The kernels take a real alpha, a half must be rounded only once, and a check needs the bare
  // sum.
  const Grid sum = call.temporary(sum_of(c.matrix.type), c.matrix.rows(), c.matrix.columns());
  product(1, 0, sum);
  combine(call, alpha, sum, beta, c, c);
  if (call.verifies()) tiled::keep_on_host(call.call().parts.back());
}

void fill(Submission& call, Scalar value, const Grid& c) {
  call.count_as(Routine::elementwise, c.matrix.type, elements_of(c));
  call.add(tiled::each_tile(Step::of(Kernel::add, {}, {}, scalar_for(value, c, "value")), {}, c));
}

void copy(Submission& call, const Grid& a, const Grid& c) {
  check_shape(c, "C", a.matrix.rows(), a.matrix.columns());
  if (a.matrix.transposed != c.matrix.transposed) check_distinct(c, "C", a, "A");
  if (is_complex(a.matrix.type) && !is_complex(c.matrix.type)) {
    throw Failure(Fault::argument, "A is {} and C is {}, which would drop the imaginary parts",
                  name_of(a.matrix.type), name_of(c.matrix.type));
  }
  call.count_as(Routine::elementwise, c.matrix.type, elements_of(c));
  combine(call, 1, a, 0, a, c);
}

void add(Submission& call, Scalar alpha, const Grid& a, Scalar beta, const Grid& b, const Grid& c) {
  check_pair(a, b, c);
  call.count_as(Routine::elementwise, c.matrix.type, elements_of(c));
  combine(call, scalar_for(alpha, c, "alpha"), a, scalar_for(beta, c, "beta"), b, c);
}

void hadamard(Submission& call, Scalar alpha, const Grid& a, const Grid& b, const Grid& c) {
  check_pair(a, b, c);
  alpha = scalar_for(alpha, c, "alpha");
  call.count_as(Routine::elementwise, c.matrix.type, elements_of(c));
  if (alpha == 0.0) return combine(call, 0, c, 0, c, c);
  call.add(tiled::each_tile(Step::of(Kernel::hadamard, {}, {}, alpha), {a, b}, c));
}

void divide(Submission& call, const Grid& a, Scalar divisor, const Grid& c) {
  check_type(a, "A", c.matrix.type);
  check_repeatable(a, "A", c);
  divisor = scalar_for(divisor, c, "divisor");
  if (divisor == 0.0) call.note(has_zero_divisor);
  call.count_as(Routine::elementwise, c.matrix.type, elements_of(c));
  call.add(tiled::each_tile(Step::of(Kernel::divide, {}, {}, divisor), {a}, c));
}

void sums(Submission& call, const Grid& a, const Grid& result, bool of_columns) {
  check_distinct(result, "sums", a, "A");
  check_type(result, "sums", sum_of(a.matrix.type));
  check_shape(result, "sums", of_columns ? 1 : a.matrix.rows(),
              of_columns ? a.matrix.columns() : 1);
  call.count_as(Routine::elementwise, a.matrix.type, elements_of(a));
  fold_rows(call, Reduction::sum, a.transpose(of_columns), result.transpose(of_columns));
}

void norm(Submission& call, Norm norm, const Grid& a, const Grid& result) {
  check_distinct(result, "result", a, "A");
  if (result.matrix.type != Type::f32 && result.matrix.type != Type::f64) {
    throw Failure(Fault::argument, "the type of result is {}, but must be f32 or f64",
                  name_of(result.matrix.type));
  }
  check_shape(result, "result", 1, 1);
  call.count_as(Routine::elementwise, a.matrix.type, elements_of(a));
  const Reduction fold = norm == Norm::frobenius ? Reduction::length
                         : norm == Norm::max     ? Reduction::largest
                                                 : Reduction::magnitudes;
  const Grid rows = a.transpose(norm == Norm::one);
  // In the wider arithmetic, so that the norm of f32 values overflows only if the result does.
  const Type type = result.matrix.type == Type::f64 ? Type::f64 : real_of(a.matrix.type);
  const Grid folds = call.temporary(type, rows.matrix.rows(), 1);
  fold_rows(call, fold, rows, folds);
  const Grid total = call.temporary(type, 1, 1);
  fold_rows(call, fold == Reduction::length ? fold : Reduction::largest, folds.transpose(), total);
  combine(call, 1, total, 0, total, result);
}

void apply(Submission& call, std::shared_ptr<const CustomCall> custom,
           const std::vector<Grid>& inputs, const Grid& c) {
  // TESSERA_TILE stands for three parameters, and each matrix for four.
  const auto parameter_of = [](std::size_t matrix) { return 3 + 4 * matrix; };
  const std::vector<std::string> parameters = custom->programs.front()->parameters();
  const std::size_t given = parameter_of(1 + inputs.size()) + custom->arguments.size();
  const auto is_pointer = [](const std::string& name) { return name.ends_with('*'); };
  const auto pointers = static_cast<std::size_t>(std::ranges::count_if(parameters, is_pointer));
  if (parameters.size() != given || (pointers > 0 && pointers != 1 + inputs.size())) {
    std::string found;
    for (const std::string& parameter : parameters)
      found += (found.empty() ? "" : ", ") + parameter;
    throw Failure(Fault::argument,
                  "the kernel's parameters ({}) are not TESSERA_TILE, a TESSERA_RESULT, {} of "
                  "TESSERA_INPUT and {} values",
                  found, inputs.size(), custom->arguments.size());
  }
  check_parameter(parameters[parameter_of(0)], c.matrix.type, "C");
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const std::string name = fmt::format("input {}", index);
    check_repeatable(inputs[index], name, c);
    check_parameter(parameters[parameter_of(1 + index)], inputs[index].matrix.type, name);
  }
  for (std::size_t index = 0; index < custom->arguments.size(); ++index) {
    check_value(parameters[parameter_of(1 + inputs.size()) + index],
                custom->arguments[index].size(), index);
  }
  Step pattern = Step::of(Kernel::custom, {});
  pattern.custom = custom.get();
  call.call().custom = std::move(custom);
  call.count_as(Routine::elementwise, c.matrix.type, elements_of(c));
  call.add(tiled::each_tile(pattern, inputs, c, true));
}

void cholesky(Submission& call, const Grid& a, bool lower) {
  check_factorable(a, "A", true);
  call.count_as(Routine::potrf, a.matrix.type, solve_flops(a, a) / 3);
  // The transpose of a Hermitian matrix is Hermitian, and its L is U transposed.
  call.add(tiled::cholesky(a.transpose(!lower), true, call.call().info.get(),
                           call.registry().blocking().block_side(a, call.bytes())));
  call.keep_trustworthy();
}

void cholesky_solve(Submission& call, const Grid& factor, bool lower, const Grid& b) {
  check_system(factor, "factor", b);
  call.count_as(Routine::potrs, b.matrix.type, 2 * solve_flops(factor, b));
  const Grid l = triangle(factor, lower).transpose(!lower).conjugate(!lower);
  solve(call, true, l, b);
  solve(call, true, l.transpose().conjugate(), b);
}

Pivots lu(Submission& call, const Grid& a) {
  check_factorable(a, "A", false);
  const Matrix& x = a.matrix;
  call.count_as(Routine::getrf, x.type, lu_flops(x));
  const Grid columns = in_columns(call, a);
  const Pivots pivots{call.registry().temporary(Type::f32, std::min(x.rows(), x.columns()), 1,
                                                columns.tile_columns, 1),
                      call.call().info};
  if (a.tiles() == 0) return pivots;
  const Store& store = *pivots.lease->store();
  for (TileOperation& part :
       tiled::lu(columns, call.use(pivots.lease), store.at_home(store.shape()).elements<Pivot>(),
                 pivots.info.get(), call.registry().blocking().panels_together(columns))) {
    call.add(std::move(part));
  }
  call.add(tiled::recut(columns, a));
  call.keep_trustworthy();
  return pivots;
}

void lu_solve(Submission& call, const Grid& factors, const Pivots& pivots, bool transposed,
              bool conjugated, const Grid& b) {
  check_system(factors, "factors", b);
  call.count_as(Routine::getrs, b.matrix.type, 2 * solve_flops(factors, b));
  if (b.tiles() == 0) return;
  call.call().info = pivots.info;
  const Grid swaps = call.use(pivots.lease);
  const Grid permit = call.temporary(Type::f32, 1, 1);
  call.add(tiled::require_regular(swaps, pivots.info.get(), permit));
  const auto permute = [&] {
    const Grid columns = in_columns(call, b);
    call.add(tiled::permute(swaps, permit, columns, transposed));
    call.add(tiled::recut(columns, b));
  };
  const auto op = [&](const Grid& t) { return t.transpose(transposed).conjugate(conjugated); };
  const Grid l = op(triangle(factors, true, Structure::unit_triangular));
  const Grid u = op(triangle(factors, false));
  if (!transposed) permute();
  solve(call, true, transposed ? u : l, b);
  solve(call, true, transposed ? l : u, b);
  if (transposed) permute();
}

void trsm(Submission& call, bool on_the_left, const Grid& t, const Grid& b) {
  check_system(t, "A", b, on_the_left);
  call.count_as(Routine::trsm, b.matrix.type, solve_flops(t, b));
  solve(call, on_the_left, t, b);
}

}  // namespace tessera::resident
