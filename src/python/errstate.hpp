// Hands the floating-point flags that a call raises to NumPy's rules for them.
#pragma once

#include <nanobind/nanobind.h>

#include <cfenv>

namespace tessera::python {

// Runs `call`, and then warns or throws as numpy.errstate says. To be called with the GIL.
template <class Call>
void under_errstate(const char* operation, Call call) {
  constexpr int watched = FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID;
  // NumPy's own functions clear them too. That is slow, and they are seldom set.
  if (std::fetestexcept(watched) != 0) std::feclearexcept(watched);
  call();
  const int raised = std::fetestexcept(watched);
  if (raised == 0) return;
  std::feclearexcept(watched);
  const auto bit = [&](int flag, int numpys) { return (raised & flag) != 0 ? numpys : 0; };
  nanobind::module_::import_("tessera._errstate")
      .attr("report")(bit(FE_DIVBYZERO, 1) | bit(FE_OVERFLOW, 2) | bit(FE_INVALID, 8), operation);
}

}  // namespace tessera::python
