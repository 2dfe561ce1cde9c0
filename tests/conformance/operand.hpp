// A test's own matrix, of either type, with sentinels around it and between its rows or columns.
#pragma once

#include <tessera/tessera.h>

#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

namespace conformance {

inline std::int64_t size_of(tessera_type type) { return type == TESSERA_F32 ? 4 : 8; }

using Resident = std::unique_ptr<tessera_matrix, void (*)(tessera_matrix*)>;

// Indexed as op(X): a transposed operand is stored with its rows and columns exchanged.
class Operand {
 public:
  Operand(tessera_type type, tessera_layout layout, bool transposed, std::int64_t rows,
          std::int64_t columns, std::int64_t padding, double sentinel);

  [[nodiscard]] double operator()(std::int64_t row, std::int64_t column) const {
    return load(index(row, column));
  }
  void set(std::int64_t row, std::int64_t column, double value) {
    store(index(row, column), value);
  }
  void fill(double value);
  // Integers from -3 to 3, whose products are exact in any order of summation.
  void fill_integers(std::mt19937_64& random);
  void fill_reals(std::mt19937_64& random);

  [[nodiscard]] bool all_equal(double value) const;
  [[nodiscard]] bool sentinels_intact() const;
  // Bit for bit, sentinels included.
  [[nodiscard]] bool same_as(const Operand& other) const;

  [[nodiscard]] void* data() { return bytes_.data() + margin * size_of(type_); }
  [[nodiscard]] std::int64_t leading_dimension() const { return stride_; }
  [[nodiscard]] bool holds(const void* address) const;

  // A copy in a matrix of the engine's, and the way back.
  [[nodiscard]] Resident to_engine(tessera_engine* engine) const;
  void take_from(tessera_matrix* matrix);

 private:
  // Odd, so that the data has no more alignment than its type asks for.
  static constexpr std::int64_t margin = 67;

  [[nodiscard]] std::int64_t index(std::int64_t row, std::int64_t column) const {
    return margin + (by_rows_ ? row * stride_ + column : row + column * stride_);
  }
  [[nodiscard]] double load(std::int64_t index) const;
  void store(std::int64_t index, double value);
  template <class Make>
  void generate(Make make);

  tessera_type type_;
  tessera_layout layout_;
  bool by_rows_;
  // Memory holds `lines_` runs of `length_` elements, `stride_` apart.
  std::int64_t lines_, length_, stride_;
  double sentinel_;
  std::vector<char> bytes_;
};

// Throws the library's message unless the status is TESSERA_OK.
void require_ok(tessera_status status);

// Equal, or both NaN.
inline bool same(double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); }

}  // namespace conformance
