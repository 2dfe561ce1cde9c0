// A random program of asynchronous calls, beside a model of what each matrix must hold.
//
// Operands are picked so that every sum is exact in f32: any order of tiles gives the same numbers,
// and a call that runs too early, or on a stale tile, gives others.
#pragma once

#include <functional>
#include <optional>

#include "resident_matrix.hpp"

namespace conformance {

struct Modelled {
  ResidentMatrix matrix;
  Dense model;
};

class Program {
 public:
  using Variable = std::shared_ptr<Modelled>;

  // The matrices have these types, and their rows and columns these counts.
  Program(const Fixture& fixture, std::uint64_t stream, std::vector<tessera_type> types,
          std::vector<std::int64_t> sizes, bool with_kernels = true);

  // An input that programs on other threads read too.
  void share(Variable input) { shared_ = std::move(input); }

  // The host cannot stand in for a device that fails in the caller's kernel.
  void leave_out_kernels() { kernel_.reset(); }

  // Each round takes every kind of step, in random order. Returns what went wrong, if anything.
  std::string run(int rounds);

 private:
  struct Step {
    const char* name;
    void (Program::*take)();
    int weight;
  };
  static const std::vector<Step> steps;

  void multiply();
  void fill();
  void copy();
  void combine();
  void sum();
  void norm();
  void apply();
  void solve_triangular();
  void solve_by_cholesky();
  void solve_by_lu();
  void place();
  void prefetch();
  void map();
  void destroy();
  void wait();

  std::int64_t any_size() { return rng_.between(0, 9) == 0 ? 1 : rng_.one_of(sizes_); }
  tessera_type any_type() { return rng_.one_of(types_); }
  tessera_type solvable_type() { return scalar_type(any_type()); }
  // One that has the type, or else the host.
  std::string any_device(tessera_type type, bool or_host);
  Variable any_variable();
  Variable make(tessera_type type, const Dense& values);
  Variable find(tessera_type type, std::int64_t rows, std::int64_t columns,
                const std::function<bool(const Variable&)>& suits);
  // op(X) has this shape, and no entry above `most`.
  Variable input(tessera_type type, std::int64_t rows, std::int64_t columns, double most,
                 tessera_transpose transpose = plain);
  // It holds no entry above `most`, if that is given, and is none of `others`.
  Variable result(tessera_type type, std::int64_t rows, std::int64_t columns,
                  const std::vector<Variable>& others, std::optional<double> most = {});
  // An input that is repeated to this shape now and then.
  Variable repeated(tessera_type type, std::int64_t rows, std::int64_t columns, double most);
  // Starts B = op(A) X or X op(A) for some X, and returns B with X for its model.
  Variable right_hand_side(const Modelled& a, tessera_side side, tessera_transpose transpose);

  template <class Function, class... Arguments>
  void call(Function function, const Arguments&... arguments);
  void define(const Variable& x, const Dense& values);
  void verify(const Modelled& x) const;

  const Fixture& rig_;
  Rng rng_;
  std::vector<tessera_type> types_;
  std::vector<std::int64_t> sizes_;
  std::vector<Device> devices_;
  std::optional<tessera::Kernel> kernel_;
  Variable shared_;
  // The retired ones are only read at the end.
  std::vector<Variable> live_, retired_;
  std::vector<tessera::Event> events_;
};

}  // namespace conformance
