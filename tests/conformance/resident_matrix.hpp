// A resident matrix whose type is chosen at run time, and the asynchronous calls of the C
// interface.
#pragma once

#include <doctest/doctest.h>

#include "dense.hpp"

namespace conformance {

inline constexpr tessera_transpose plain = TESSERA_NO_TRANSPOSE;

class ResidentMatrix {
 public:
  ResidentMatrix(const Fixture& fixture, tessera_type type, std::int64_t rows, std::int64_t columns,
                 tessera_layout layout = TESSERA_COLUMN_MAJOR);
  ResidentMatrix(const Fixture& fixture, tessera_type type, const Dense& values,
                 tessera_layout layout = TESSERA_COLUMN_MAJOR);

  operator tessera_matrix*() const { return handle_.get(); }
  [[nodiscard]] tessera_type type() const { return type_; }

  // Each maps the matrix once.
  [[nodiscard]] Dense read() const;
  void write(const Dense& values) const;
  void change(std::int64_t row, std::int64_t column, Complex value) const;

 private:
  template <class Use>
  void mapped(tessera_access access, Use use) const;

  tessera_type type_;
  tessera_layout layout_;
  std::int64_t rows_, columns_;
  Resident handle_;
};

inline tessera_scalar scalar(Complex value) { return {value.real(), value.imag()}; }

// Throws if the call is refused.
template <class Function, class... Arguments>
tessera::Event start(Function function, const Fixture& fixture, const Arguments&... arguments) {
  tessera_event* event = nullptr;
  require_ok(function(fixture.handle(), arguments..., &event));
  return tessera::Event(event);
}

// C = A B + beta C
inline tessera::Event start_product(const Fixture& fixture, const ResidentMatrix& a,
                                    const ResidentMatrix& b, const ResidentMatrix& c,
                                    double beta = 0) {
  return start(tessera_matrix_multiply, fixture, plain, plain, scalar(1), a, b, scalar(beta), c);
}

// The library's message if the status is the one wanted, and else a text that says it is not.
doctest::String message_of(tessera_status found, tessera_status wanted = TESSERA_INVALID_ARGUMENT);

}  // namespace conformance
