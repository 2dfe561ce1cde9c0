// Element types, and the strided view through which everything sees a matrix or a tile of one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace tessera {

using Index = std::int64_t;

constexpr Index ceil_div(Index value, Index step) { return (value + step - 1) / step; }
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }

enum class Type : std::uint8_t { f32, f64 };
inline constexpr std::array all_types{Type::f32, Type::f64};

// Calls `function` with a zero of the C++ type, which is how one template serves all types.
template <class Function>
constexpr decltype(auto) with_type(Type type, Function&& function) {
  return type == Type::f32 ? function(float{}) : function(double{});
}

constexpr Index size_of(Type type) {
  return with_type(type, [](auto zero) { return Index{sizeof zero}; });
}
constexpr std::string_view name_of(Type type) { return type == Type::f32 ? "f32" : "f64"; }

// One value for each element type.
template <class T>
struct PerType {
  std::array<T, all_types.size()> values{};
  T& operator[](Type type) { return values[static_cast<std::size_t>(type)]; }
  const T& operator[](Type type) const { return values[static_cast<std::size_t>(type)]; }
};

struct Range {
  Index first = 0;
  Index count = 0;

  [[nodiscard]] Index end() const { return first + count; }
  [[nodiscard]] bool overlaps(Range other) const {
    return first < other.end() && other.first < end();
  }
  [[nodiscard]] bool covers(Range other) const {
    return first <= other.first && other.end() <= end();
  }
  bool operator==(const Range&) const = default;
};

// A rectangle of one matrix, in the order in which that is stored.
struct Region {
  std::uint64_t matrix = 0;
  Range rows;
  Range columns;

  bool operator==(const Region&) const = default;
};

class SharedBuffer;

// Storage is always column-major; a row-major matrix is a transposed view.
struct Matrix {
  std::byte* data = nullptr;  // the view's first element
  Type type = Type::f64;
  Region region;
  Index leading_dimension = 1;
  bool transposed = false;
  // The device memory that holds the matrix, if its device may use it in place just now.
  const SharedBuffer* home = nullptr;

  // A whole matrix, under an identity that nothing else has had: a pointer says nothing about what
  // the caller has written since it was last seen.
  static Matrix borrow(const void* data, Type type, Index rows, Index columns,
                       Index leading_dimension);

  [[nodiscard]] Index rows() const { return (transposed ? region.columns : region.rows).count; }
  [[nodiscard]] Index columns() const { return (transposed ? region.rows : region.columns).count; }
  [[nodiscard]] Index row_stride() const { return transposed ? leading_dimension : 1; }
  [[nodiscard]] Index column_stride() const { return transposed ? 1 : leading_dimension; }
  [[nodiscard]] Index bytes() const { return rows() * columns() * size_of(type); }

  template <class T>
  [[nodiscard]] T* elements() const {
    return reinterpret_cast<T*>(data);
  }

  [[nodiscard]] Matrix transpose(bool really = true) const {
    Matrix view = *this;
    view.transposed = transposed != really;
    return view;
  }

  [[nodiscard]] Matrix block(Range rows, Range columns) const {
    if (transposed) std::swap(rows, columns);
    Matrix view = *this;
    // A simulated matrix has no data.
    if (data != nullptr)
      view.data += (rows.first + columns.first * leading_dimension) * size_of(type);
    view.region.rows = {region.rows.first + rows.first, rows.count};
    view.region.columns = {region.columns.first + columns.first, columns.count};
    return view;
  }
};

// A number that no matrix or buffer of this process has had.
std::uint64_t fresh_identity();

}  // namespace tessera
