#include "engine/call_scope.hpp"

#include <utility>

namespace tessera {
namespace {

// Nearly all arithmetic is inexact, so that flag tells nothing and is not worth clearing.
constexpr int guarded_flags = reported_flags | FE_UNDERFLOW;

constinit thread_local CallScope* innermost_scope = nullptr;

}  // namespace

CallScope::CallScope()
    : outer_(std::exchange(innermost_scope, this)),
      callers_flags_(std::fetestexcept(guarded_flags)) {
  if (mode_ != FloatMode()) FloatMode().enter();
}

CallScope::~CallScope() {
  turn(true);
  innermost_scope = outer_;
  if (worked_out_ != 0) std::feraiseexcept(worked_out_);
}

bool CallScope::turn(bool to_caller) {
  if (to_caller == callers_turn_) return to_caller;
  const int fresh = std::fetestexcept(guarded_flags) & ~callers_flags_;
  if (callers_turn_) {
    callers_flags_ |= fresh;
  } else if (fresh != 0) {
    std::feclearexcept(fresh);
  }
  // Also where the caller's is the standard mode, which a library that was loaded may have changed.
  const FloatMode wanted = to_caller ? mode_ : FloatMode();
  if (FloatMode::current() != wanted) wanted.enter();
  return std::exchange(callers_turn_, to_caller);
}

FloatMode CallScope::mode() {
  return innermost_scope != nullptr ? innermost_scope->mode_ : FloatMode::current();
}

void CallScope::raise(int flags) {
  if (innermost_scope != nullptr) {
    innermost_scope->worked_out_ |= flags;
  } else {
    std::feraiseexcept(flags);
  }
}

void CallScope::interrupt() {
  if (innermost_scope == nullptr) return;
  innermost_scope->interrupt_asked_ = true;
  innermost_scope->interrupted_ = innermost_scope->shields_ == 0;
}

const std::atomic<bool>& CallScope::interrupted() {
  static constinit const std::atomic<bool> never{false};
  return innermost_scope != nullptr ? innermost_scope->interrupted_ : never;
}

CallScope::Turn::Turn(bool as_caller) : scope_(innermost_scope) {
  if (scope_ != nullptr) before_ = scope_->turn(as_caller);
}

CallScope::Turn::~Turn() {
  if (scope_ != nullptr) scope_->turn(before_);
}

CallScope::Shield::Shield() : scope_(innermost_scope) {
  if (scope_ == nullptr) return;
  ++scope_->shields_;
  scope_->interrupted_ = false;
}

CallScope::Shield::~Shield() {
  if (scope_ != nullptr && --scope_->shields_ == 0) scope_->interrupted_ = scope_->interrupt_asked_;
}

}  // namespace tessera
