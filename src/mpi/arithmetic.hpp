// This rank's arithmetic: the engine's routines, on blocks. Each throws the engine's error.
#pragma once

#include "block.hpp"

namespace tessera::mpi {

constexpr tessera_scalar zero{0, 0};
constexpr tessera_scalar one{1, 0};
constexpr tessera_scalar minus_one{-1, 0};

// One value of the type, which a double holds exactly.
tessera_scalar scalar_at(const void* value, Type type);
constexpr bool is_zero(tessera_scalar value) { return value.real == 0 && value.imaginary == 0; }

// As in the BLAS, only an operand whose orientation is not the result's can be conjugated.
struct Arithmetic {
  tessera_engine* engine;
  // If set, it does the products that the engine refuses, as its settings may make it do.
  tessera_engine* spare = nullptr;

  // C = alpha A B + beta C
  void gemm(tessera_scalar alpha, const Block& a, const Block& b, tessera_scalar beta,
            const Block& c) const;
  // C = beta C
  void scale(tessera_scalar beta, const Block& c) const;
  // The lower triangle of C = C - A A'
  void downdate(const Block& a, const Block& c) const;
  // B = inv(A) B or B inv(A), where `uplo` is the triangle of the view
  void trsm(tessera_side side, tessera_uplo uplo, const Block& a, const Block& b) const;
  // A = L L'. An error counts its column from `first_column`.
  void potrf(const Block& a, Index first_column) const;
};

}  // namespace tessera::mpi
