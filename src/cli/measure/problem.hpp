// Random matrices for a call, and the O(n^2) check of its result.
#ifndef TESSERA_CLI_MEASURE_PROBLEM_HPP
#define TESSERA_CLI_MEASURE_PROBLEM_HPP

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "measure/call.hpp"

namespace tessera::cli {

// The matrices have no padding, and the same call gives the same data. The result is always in C,
// which an in-place routine takes for its B. A batch's results count as one wide matrix.
class Problem {
 public:
  explicit Problem(const Call& call);

  [[nodiscard]] const Call& call() const { return call_; }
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

  // Fills a result with NaN, or with B for an in-place routine, so that what an earlier run left
  // there cannot pass the check.
  void reset(void* result, std::int64_t leading_dimension) const;

  // What is wrong with a result. Empty if it is right to within rounding.
  [[nodiscard]] std::string fault_in(const void* result, std::int64_t leading_dimension) const;

 private:
  struct Expected {
    std::complex<long double> value;
    double tolerance = 0;
  };
  struct Sample {
    std::size_t item = 0;
    std::size_t row = 0;
    std::size_t column = 0;
    Expected expected;
  };

  template <class T>
  void generate();
  template <class T>
  void expect(std::size_t item);
  template <class T>
  [[nodiscard]] std::string check(const T* result, std::size_t leading_dimension) const;

  Call call_;
  std::vector<std::byte> a_;
  std::vector<std::byte> b_;
  std::vector<std::byte> c_;
  std::vector<double> signs_;    // the random vector x, of +1 and -1
  std::vector<Expected> sums_;   // C x for each item, over the entries that the routine writes
  std::vector<Sample> samples_;  // some entries of C
};

}  // namespace tessera::cli

#endif
