#include "core/step.hpp"

#include <algorithm>

namespace tessera {

Step Step::of(Kernel kernel, const Matrix& output, std::initializer_list<Matrix> inputs,
              Scalar alpha, Scalar beta) {
  Step step{.kernel = kernel, .output = output, .alpha = alpha, .beta = beta};
  for (const Matrix& input : inputs) step.operands.at(step.input_count++) = input;
  return step;
}

Step Step::product(double alpha, const Matrix& a, const Matrix& b, const Matrix& c,
                   bool accumulates) {
  const Product upright = Product{a, b, c}.upright();
  Step step = of(Kernel::multiply, upright.c, {upright.a, upright.b}, alpha);
  step.accumulates = accumulates;
  return step;
}

Product Step::as_product() const {
  if (kernel == Kernel::substitute)
    return {output, operands[0], output, 1, 0, false, {}, Formula::triangular_solve};
  return {operands[0], operands[1], output, alpha, accumulates ? 1.0 : 0.0};
}

Type Step::arithmetic() const {
  if (kernel == Kernel::multiply) return kernel_type_of(operands[0].type);
  const auto is_double = [](const Matrix& view) {
    return view.region.matrix != 0 && real_of(view.type) == Type::f64;
  };
  return is_double(output) || std::ranges::any_of(inputs(), is_double) ? Type::f64 : Type::f32;
}

double lu_flops(const Matrix& a) {
  const auto shorter = static_cast<double>(std::min(a.rows(), a.columns()));
  const auto longer = static_cast<double>(std::max(a.rows(), a.columns()));
  return (is_complex(a.type) ? 4 : 1) * shorter * shorter * (longer - shorter / 3);
}

double Step::flops() const {
  const auto elements = [](const Matrix& view) {
    return static_cast<double>(view.rows() * view.columns() * parts_of(view.type));
  };
  const auto width = static_cast<double>(output.columns() * parts_of(output.type));
  switch (kernel) {
    case Kernel::multiply:
      return as_product().work().flops();
    case Kernel::substitute:
      return elements(output) * width;
    case Kernel::lu:
      return lu_flops(output);
    case Kernel::cholesky:
      return elements(output) * width / 3;
    case Kernel::reduce:
      return elements(operands[0]);
    case Kernel::swap_rows:
      return elements(operands[0]) * width;
    case Kernel::add:
    case Kernel::hadamard:
    case Kernel::divide:
    case Kernel::custom:
      return elements(output);
    default:
      return 0;
  }
}

}  // namespace tessera
