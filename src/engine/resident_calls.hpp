// What each call on resident matrices comes down to. These check shapes and types, and add the
// operations to a submission. Operands come with op() applied.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/resident_matrix.hpp"

namespace tessera::resident {

enum class Norm : std::uint8_t { frobenius, one, infinity, max };

// Any routine of `ops` but those of LU, or one item of a batch.
void run(Submission& call, ops::Problem problem);
Pivots lu(Submission& call, const Matrix& a);
void lu_solve(Submission& call, ops::Problem problem, const Pivots& pivots);

void fill(Submission& call, Scalar value, const Grid& c);
void copy(Submission& call, const Grid& a, const Grid& c);
void add(Submission& call, Scalar alpha, const Grid& a, Scalar beta, const Grid& b, const Grid& c);
void hadamard(Submission& call, Scalar alpha, const Grid& a, const Grid& b, const Grid& c);
void divide(Submission& call, const Grid& a, Scalar divisor, const Grid& c);
void sums(Submission& call, const Grid& a, const Grid& result, bool of_columns);
void norm(Submission& call, Norm norm, const Grid& a, const Grid& result);
void apply(Submission& call, std::shared_ptr<const CustomCall> custom,
           const std::vector<Grid>& inputs, const Grid& c);

}  // namespace tessera::resident
