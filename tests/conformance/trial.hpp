// One call of a level-3 routine, or a batch of them: the operands, and the check of the result.
#pragma once

#include <optional>

#include "reference.hpp"

namespace conformance {

class Trial {
 public:
  // Small integers, with NaN in all that the routine must not read and a sentinel in all that it
  // must not write. A TRSM gets a system whose solution is exact. With `dense`, nothing is zero.
  explicit Trial(const Call& arguments, bool dense = false);

  // For a TRSM: sets the right-hand side to the one that has this solution.
  void aim_at(const Dense& solution);

  // Takes the operands as they are now for the inputs of the next call, and says where they are.
  Addresses start();
  void run(const Fixture& fixture) {
    allow_for(fixture);
    require_ok(invoke(fixture.handle(), call, start()));
  }
  // Results must be exact, unless the fixture's devices cannot sum halves so.
  void allow_for(const Fixture& fixture);

  // What is wrong with the result or the memory around it; empty if nothing is.
  [[nodiscard]] std::string error() const;
  [[nodiscard]] bool is_untouched() const { return c.same_as(before_->c); }

  Call call;
  Operand a, b, c;  // as they are stored
  Operand column_bias, row_bias;

 private:
  struct Inputs {
    Operand a, b, c;
  };

  void hide_what_is_not_read();

  Scalars scalars_;
  std::optional<Inputs> before_;
  double slack_ = 0;
};

enum class Batching { pointers, strides };

class Batch {
 public:
  // A shared operand has one address for all, or a stride of 0.
  Batch(const Call& call, std::int64_t count, Batching form, bool share_a = false,
        bool share_b = false);

  void run(const Fixture& fixture);
  [[nodiscard]] std::string error() const;
  [[nodiscard]] std::string text() const;

  std::vector<Trial> items;

 private:
  Batching form_;
  bool share_a_, share_b_;
};

// Each runs the call and checks it against the reference.
void expect_right(const Fixture& fixture, Trial& trial);
void expect_right(const Fixture& fixture, const Call& call);
void expect_right(const Fixture& fixture, Batch& batch);

// Of the fixture's calls so far, OpenCL devices took part in all that have something to multiply.
void expect_all_offloaded(const Fixture& fixture);

}  // namespace conformance
