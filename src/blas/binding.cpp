#include "binding.hpp"

#include <cstdlib>
#include <new>

#include "common/fork_hold.hpp"
#include "objects.hpp"

namespace tessera::blas {

// Threads that race here find the same thing, so there is no lock for a fork to catch held.
const Binding& bind(Symbol& symbol, const void* caller, Definitions found, Binding& spare) {
  const ForkHold hold;
  // Code that was compiled at run time lies in no object.
  constexpr std::uintptr_t page = 4096;
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(caller) / page * page;
  const Object object = object_at(caller).value_or(Object{.begin = start, .end = start + page});
  const std::size_t length = std::strlen(object.file) + 1;
  auto* memory = static_cast<char*>(std::malloc(sizeof(Binding) + length));
  Binding& binding = memory != nullptr ? *new (memory) Binding : spare;

  const auto target_at = [&](void* routine) {
    return routine != nullptr ? Target{routine, blas_behind(symbol, routine)} : Target{};
  };
  binding.target = target_at(found.usual);
  binding.wide_target = target_at(found.wide);
  if (memory == nullptr) return binding;

  binding.begin = object.begin;
  binding.size = object.end - object.begin;
  const bool needs_identity = !found.is_global && root_of(object).place != 0;
  if (needs_identity && !callers_may_unload) {
    Handle(object.file).keep_for_good();
  } else if (needs_identity) {
    binding.file = static_cast<char*>(std::memcpy(memory + sizeof(Binding), object.file, length));
  }
  binding.older = symbol.bindings;
  while (!symbol.bindings.compare_exchange_weak(binding.older, &binding)) {
  }
  return binding;
}

}  // namespace tessera::blas
