// The calling thread's floating-point mode and flags, as a program sets and reads them.
#pragma once

#include <cfenv>

#include "trial.hpp"

namespace conformance {

inline constexpr int promised_flags = FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO;

template <class Work>
int flags_of(Work work) {
  std::feclearexcept(FE_ALL_EXCEPT);
  work();
  return std::fetestexcept(promised_flags);
}

// Puts the thread's environment back when it ends.
class KeptEnvironment {
 public:
  KeptEnvironment() { std::fegetenv(&before_); }
  KeptEnvironment(const KeptEnvironment&) = delete;
  KeptEnvironment& operator=(const KeptEnvironment&) = delete;
  ~KeptEnvironment() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

// As a program that is linked with -ffast-math does, for inputs and results.
inline void flush_subnormals() {
  std::fenv_t environment;
  std::fegetenv(&environment);
#ifdef __x86_64__
  environment.__mxcsr |= 0x8040;
#else
  environment.__fpcr |= 1U << 24;
#endif
  std::fesetenv(&environment);
}

inline void scale_by_power(Operand& operand, int exponent) {
  for (std::int64_t j = 0; j < operand.columns(); ++j) {
    for (std::int64_t i = 0; i < operand.rows(); ++i)
      operand.set(i, j, operand.at(i, j) * std::ldexp(1, exponent));
  }
}

inline std::int64_t kept_for_floating_point(const Fixture& fixture) {
  std::int64_t calls = 0;
  for (auto& entry : fixture.report().routines) calls += entry.second.kept["floating_point"];
  return calls;
}

}  // namespace conformance
