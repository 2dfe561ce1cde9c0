// A random product to time, and the O(n^2) check of a result.
#ifndef TESSERA_CLI_MEASURE_PROBLEM_HPP
#define TESSERA_CLI_MEASURE_PROBLEM_HPP

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tessera::cli {

enum class Type : std::uint8_t { f32, f64 };

inline const char* name_of(Type type) { return type == Type::f32 ? "f32" : "f64"; }
inline std::size_t size_of(Type type) { return type == Type::f32 ? sizeof(float) : sizeof(double); }

// Calls `function` with a zero of the type's element.
template <class Function>
auto with_element(Type type, const Function& function) {
  return type == Type::f32 ? function(0.0F) : function(0.0);
}

// C is m by n, and k is the inner dimension.
struct Shape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;

  [[nodiscard]] double flops() const;
  [[nodiscard]] double bytes(Type type) const;  // of A, B and C
  [[nodiscard]] std::string name() const;       // "512" or "300x200x100"
  bool operator==(const Shape&) const = default;
};

// C = A B on column-major matrices without padding. The same type and shape give the same data.
class Problem {
 public:
  Problem(Type type, Shape shape);

  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] Shape shape() const { return shape_; }
  template <class T>
  [[nodiscard]] const T* a() const {
    return reinterpret_cast<const T*>(a_.data());
  }
  template <class T>
  [[nodiscard]] const T* b() const {
    return reinterpret_cast<const T*>(b_.data());
  }
  template <class T>
  [[nodiscard]] T* c() {
    return reinterpret_cast<T*>(c_.data());
  }

  // Fills a result with NaN, so that what an earlier run left there cannot pass the check.
  void poison(void* result, std::int64_t leading_dimension) const;

  // What is wrong with a result. Empty if it is right to within rounding.
  [[nodiscard]] std::string fault_in(const void* result, std::int64_t leading_dimension) const;

 private:
  struct Expected {
    long double value = 0;
    double tolerance = 0;
  };
  struct Sample {
    std::int64_t row = 0;
    std::int64_t column = 0;
    Expected expected;
  };

  template <class T>
  void generate();
  template <class T>
  [[nodiscard]] std::string check(const T* result, std::int64_t leading_dimension) const;

  Type type_;
  Shape shape_;
  std::vector<std::byte> a_;
  std::vector<std::byte> b_;
  std::vector<std::byte> c_;
  std::vector<double> signs_;    // the random vector x, of +1 and -1
  std::vector<Expected> sums_;   // A (B x)
  std::vector<Sample> samples_;  // some entries of A B
};

}  // namespace tessera::cli

#endif
