// Keeps one planned product in the caller's memory to the caller's floating-point rules, on any
// device.
#pragma once

#include <optional>
#include <vector>

#include "backends/shared/subnormals.hpp"
#include "core/specials.hpp"
#include "plan/tiling.hpp"

namespace tessera {

class FloatWatch {
 public:
  explicit FloatWatch(const Product& product) : product_(product) {}

  // Leaves out the devices on which subnormal numbers could change the result, and all workers if
  // that leaves only the host. It reads the operands only if there is a device to decide on.
  void keep_suitable(std::vector<Worker>& workers);
  [[nodiscard]] bool left_out_all() const { return left_out_all_; }

  // What the devices have met. The old elements that a partial sum meets are other partial sums.
  void note(SpecialsMet met, bool partial) { met_ |= {partial ? 0 : met.before, met.after}; }
  // Before the calling thread overwrites the old elements of that part, while devices do the
  // others.
  void note_old_elements(const Product& part);
  [[nodiscard]] bool has_met_specials() const { return met_.after != 0; }

  // For what devices have done, once all of C is written. The calling thread raises its own.
  void raise_flags() const;

 private:
  Product product_;
  std::optional<int> least_exponent_;
  bool left_out_all_ = false;
  SpecialsMet met_;
};

}  // namespace tessera
