// A reference to something callable, as C++26 has it. Unlike std::function it never allocates.
#pragma once

#include <type_traits>
#include <utility>

namespace tessera {

template <class Signature>
class FunctionRef;

// For parameters: it does not keep the callable alive.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Args...>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), call_([](const void* own, Args... args) -> Result {
          return (*static_cast<const Callable*>(own))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace tessera
