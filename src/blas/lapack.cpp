#include "lapack.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "process.hpp"

namespace tessera::blas {
namespace {

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

}  // namespace

void set_info(const Call& call, bool wide, std::int64_t value) {
  if (wide) {
    *static_cast<std::int64_t*>(call.info) = value;
  } else {
    *static_cast<std::int32_t*>(call.info) = static_cast<std::int32_t>(value);
  }
}

tessera_status run_lapack(tessera_engine* engine, Call call, bool wide) {
  // With no right-hand side getrs does nothing, and its pivots need not have been set.
  const bool given = call.signature().takes(Argument::given_ipiv);
  if (given && call.n == 0) call.m = 0;
  auto* pivots = static_cast<std::int64_t*>(call.ipiv);
  auto* const narrow = static_cast<std::int32_t*>(call.ipiv);
  const std::int64_t count = call.depth();
  std::unique_ptr<std::int64_t, Free> widened;
  if (call.ipiv != nullptr && count > 0 && !wide) {
    widened.reset(static_cast<std::int64_t*>(std::calloc(count, sizeof(std::int64_t))));
    // If that is null the engine refuses the call untouched, and it is passed on.
    pivots = widened.get();
    if (widened && given) std::copy_n(narrow, count, pivots);
  }

  std::int64_t info = 0;
  Call wide_call = call;
  wide_call.ipiv = pivots;
  wide_call.info = &info;
  const tessera_status status = library.run(engine, wide_call);
  if (status != TESSERA_OK && info <= 0) return status;
  if (widened && !given) std::copy_n(pivots, count, narrow);
  set_info(call, wide, info);
  return TESSERA_OK;
}

}  // namespace tessera::blas
