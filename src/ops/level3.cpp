// GEMM, GEMMT, SYMM, HEMM and the rank updates, each as one or two products on views.
#include "ops/routines.hpp"

namespace tessera::ops {
namespace {

void for_passes(const Problem& p, FunctionRef<void(const Product&)> each) {
  const bool hermitian = p.c.structure == Structure::hermitian;
  const auto mirror = [&](const Matrix& x) { return x.transpose().conjugate(hermitian); };
  if (p.routine == Routine::syrk || p.routine == Routine::herk) {
    // C = alpha A A' + beta C
    each({p.a, mirror(p.a), p.c, p.alpha, p.beta});
  } else if (p.routine == Routine::syr2k || p.routine == Routine::her2k) {
    // C = alpha A B' + alpha' B A' + beta C
    each({p.a, mirror(p.b), p.c, p.alpha, p.beta});
    each({p.b, mirror(p.a), p.c, hermitian ? std::conj(p.alpha) : p.alpha, 1});
  } else {
    // C = alpha A B + beta C, or alpha B A + beta C
    const Epilogue epilogue{p.row_bias ? p.row_bias->data : nullptr,
                            p.column_bias ? p.column_bias->data : nullptr, p.activation};
    each({p.on_the_left ? p.a : p.b, p.on_the_left ? p.b : p.a, p.c, p.alpha, p.beta, false,
          epilogue});
  }
}

}  // namespace

void check_epilogue(const Problem& problem, Type type) {
  if (is_complex(type) &&
      (problem.row_bias || problem.column_bias || problem.activation != Activation::none)) {
    throw Failure(Fault::argument,
                  "the epilogue has a bias or an activation, which need a real type, not {}",
                  name_of(type));
  }
}

void level3(const Problem& problem, Builder& builder) {
  for_passes(problem, [&](const Product& pass) {
    gemm(pass, problem.row_bias, problem.column_bias, builder);
  });
}

void level3(const Problem& problem, Target& target) {
  const Matrix& c = problem.c;
  const double flops =
      flops_of(problem.routine, c.type, c.rows(), c.columns() * c.items.count, problem.a.columns());
  target.offloads(problem.a.type, problem.alpha == 0.0 ? 0 : flops, true);
  for_passes(problem, [&](const Product& pass) { target.multiply(pass.upright()); });
}

}  // namespace tessera::ops
