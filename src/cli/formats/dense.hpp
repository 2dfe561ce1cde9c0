// A matrix in memory, in the element type and order in which its file holds it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "element.hpp"
#include "memory_budget.hpp"

namespace tessera::cli::formats {

class MappedFile;

enum class Order { row_major, column_major };

struct Shape {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  int rank = 2;  // a vector (1) is one column; a scalar (0) is 1x1

  [[nodiscard]] bool empty() const { return rows == 0 || columns == 0; }
  // As NumPy gives them: none, one or two.
  [[nodiscard]] std::vector<std::int64_t> extents() const;
  // Such as "a 3x4 matrix" or "a vector of 3".
  [[nodiscard]] std::string in_words() const;
  // A double, which no claimed shape overflows.
  [[nodiscard]] double bytes(Element element) const;
  bool operator==(const Shape&) const = default;
};

// A rectangle of a matrix.
struct Block {
  std::int64_t row = 0;
  std::int64_t column = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  [[nodiscard]] Block transposed() const { return {column, row, columns, rows}; }
  bool operator==(const Block&) const = default;
};

// The elements lie without gaps, but may be unaligned or byte-swapped where they are a file's own
// bytes. `as_type` makes them usable.
struct Dense {
  Element element = Element::f64;
  Shape shape;
  Order order = Order::row_major;
  std::shared_ptr<const char> data;
  bool swapped = false;
  const MappedFile* file = nullptr;  // if `data` lies in one, which it keeps alive

  [[nodiscard]] Block whole() const { return {0, 0, shape.rows, shape.columns}; }
  // Whether the bytes can be used as they are, as an array of `type`.
  [[nodiscard]] bool is_array_of(Element type) const;
  [[nodiscard]] std::string_view bytes() const {
    return {data.get(), static_cast<std::size_t>(shape.bytes(element))};
  }
  template <class T>
  [[nodiscard]] const T* values() const {
    return reinterpret_cast<const T*>(data.get());
  }
  [[nodiscard]] std::int64_t index(std::int64_t row, std::int64_t column) const {
    return order == Order::row_major ? row * shape.columns + column : row + column * shape.rows;
  }
};

// A matrix in fresh memory, which its maker may fill.
class OwnedDense {
 public:
  // All zeros. `name` is the file that a refusal blames.
  OwnedDense(Element element, Shape shape, Order order, const MemoryBudget& budget,
             std::string_view name);

  template <class T>
  [[nodiscard]] T* values() {
    return reinterpret_cast<T*>(memory_.get());
  }
  [[nodiscard]] const Dense& matrix() const { return matrix_; }

 private:
  std::shared_ptr<char> memory_;
  Dense matrix_;
};

// Throws InputError if the conversion would drop imaginary parts.
void require_convertible(Element from, Element to, std::string_view name);

// A copy in `element`, which is no integer type, and `order`, rounded to nearest. Throws InputError
// rather than turn a finite value into an infinite one, or drop an imaginary part.
OwnedDense convert(const Dense& matrix, Element element, Order order, const MemoryBudget& budget,
                   std::string_view name);

// The same for a block. Of a mapped file, only a few megabytes are in memory at any time.
OwnedDense convert(const Dense& matrix, const Block& block, Element element, Order order,
                   const MemoryBudget& budget, std::string_view name);

// A copy of what stands at `place` in a larger matrix, to which a message then refers.
OwnedDense convert_part(const Dense& part, const Block& place, Element element,
                        const MemoryBudget& budget, std::string_view name);

// The matrix itself where its bytes are already an array of `element`, otherwise a copy.
Dense as_type(const Dense& matrix, Element element, const MemoryBudget& budget,
              std::string_view name);

}  // namespace tessera::cli::formats
