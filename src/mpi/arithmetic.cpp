#include "arithmetic.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <tessera/error.hpp>

namespace tessera::mpi {
namespace {

// A scalar as the engine takes it; a real type reads only the first part.
class Typed {
 public:
  Typed(tessera_scalar value, Type type)
      : singles_{static_cast<float>(value.real), static_cast<float>(value.imaginary)},
        doubles_{value.real, value.imaginary},
        single_(!needs_fp64(type)) {}
  [[nodiscard]] const void* get() const {
    return single_ ? static_cast<const void*>(singles_.data()) : doubles_.data();
  }

 private:
  std::array<float, 2> singles_;
  std::array<double, 2> doubles_;
  bool single_;
};

template <class Real>
tessera_scalar read_scalar(const void* value, Type type) {
  std::array<Real, 2> parts{};
  std::memcpy(parts.data(), value, size_of(type));
  return {parts[0], parts[1]};
}

tessera_layout layout_of(const Block& result) {
  return result.row_major ? TESSERA_ROW_MAJOR : TESSERA_COLUMN_MAJOR;
}

tessera_transpose transpose_of(const Block& operand, const Block& result) {
  if (operand.row_major == result.row_major) return TESSERA_NO_TRANSPOSE;
  return operand.conjugated ? TESSERA_CONJUGATE_TRANSPOSE : TESSERA_TRANSPOSE;
}

}  // namespace

tessera_scalar scalar_at(const void* value, Type type) {
  return needs_fp64(type) ? read_scalar<double>(value, type) : read_scalar<float>(value, type);
}

void Arithmetic::gemm(tessera_scalar alpha, const Block& a, const Block& b, tessera_scalar beta,
                      const Block& c) const {
  if (c.empty()) return;
  const auto run = [&](tessera_engine* on) {
    return tessera_gemm(on, c_type(c.type), layout_of(c), transpose_of(a, c), transpose_of(b, c),
                        c.rows, c.columns, a.columns, Typed(alpha, c.type).get(), a.data,
                        a.leading_dimension, b.data, b.leading_dimension, Typed(beta, c.type).get(),
                        c.data, c.leading_dimension);
  };
  // A call that fails has written nothing.
  const tessera_status status = run(engine);
  detail::check(status != TESSERA_OK && spare != nullptr ? run(spare) : status);
}

void Arithmetic::scale(tessera_scalar beta, const Block& c) const {
  if (beta.real == 1 && beta.imaginary == 0) return;
  gemm(zero, c.alike(nullptr, c.rows, 0), c.alike(nullptr, 0, c.columns), beta, c);
}

void Arithmetic::downdate(const Block& a, const Block& c) const {
  detail::check(tessera_herk(engine, c_type(c.type), layout_of(c), TESSERA_LOWER,
                             transpose_of(a, c), c.rows, a.columns, Typed(minus_one, c.type).get(),
                             a.data, a.leading_dimension, Typed(one, c.type).get(), c.data,
                             c.leading_dimension));
}

void Arithmetic::trsm(tessera_side side, tessera_uplo uplo, const Block& a, const Block& b) const {
  if (b.empty()) return;
  const bool lower = (uplo == TESSERA_LOWER) == (a.row_major == b.row_major);
  detail::check(tessera_trsm(engine, c_type(b.type), layout_of(b), side,
                             lower ? TESSERA_LOWER : TESSERA_UPPER, transpose_of(a, b),
                             TESSERA_NON_UNIT, b.rows, b.columns, Typed(one, b.type).get(), a.data,
                             a.leading_dimension, b.data, b.leading_dimension));
}

void Arithmetic::potrf(const Block& a, Index first_column) const {
  Index info = 0;
  const tessera_status status = tessera_potrf(engine, c_type(a.type), layout_of(a), TESSERA_LOWER,
                                              a.rows, a.data, a.leading_dimension, &info);
  if (status != TESSERA_NOT_POSITIVE_DEFINITE) return detail::check(status);
  info += first_column;
  throw Error(status,
              fmt::format("A is not positive definite: its leading minor of order {} is not", info),
              info);
}

}  // namespace tessera::mpi
