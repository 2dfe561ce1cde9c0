// One product C = alpha op(A) op(B) + beta C: its operands, the call, and the check of its result.
#pragma once

#include <string>

#include "fixture.hpp"
#include "operand.hpp"

namespace conformance {

struct Problem {
  tessera_type type = TESSERA_F32;
  std::int64_t m = 0, n = 0, k = 0;
  double alpha = 1, beta = 0;
  tessera_layout layout = TESSERA_COLUMN_MAJOR;
  bool trans_a = false, trans_b = false;
  std::int64_t padding = 0;
  // In the engine's matrices, where A or B may also have the layout that C has not.
  bool resident = false, flip_a = false, flip_b = false;
  std::uint64_t seed = 1;

  [[nodiscard]] std::string text() const;
};

class Product {
 public:
  // Fills the operands with small integers, except that C is NaN where beta is 0.
  explicit Product(const Problem& problem);

  // Takes the operands as they are now for the inputs of the next call.
  void remember_inputs();
  // Makes the call and nothing else.
  void call(const Fixture& fixture);
  void run(const Fixture& fixture) {
    remember_inputs();
    call(fixture);
  }

  // Each returns what is wrong with the result or the memory around it; empty if nothing is.
  [[nodiscard]] std::string exact_error() const;
  [[nodiscard]] std::string rounding_error() const;

  Problem problem;
  Operand a, b, c;

 private:
  [[nodiscard]] std::string damage() const;
  [[nodiscard]] std::string entry_error() const;
  [[nodiscard]] std::string checksum_error() const;

  Operand a_before_, b_before_, c_before_;
};

// Runs a product and checks that it is exact.
void expect_exact(const Fixture& fixture, Product& product);
void expect_exact(const Fixture& fixture, const Problem& problem);

}  // namespace conformance
