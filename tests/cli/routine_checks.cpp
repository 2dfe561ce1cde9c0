// The check of every routine's result, tried on what the host's BLAS computes.
#include <doctest/doctest.h>

#include <cmath>

#include "bench.hpp"
#include "peers/peer.hpp"

namespace {

using namespace tessera::cli;

std::vector<Call> every_call(const std::vector<Shape>& shapes) {
  BenchOptions options;
  options.operation = "all,batched";
  options.measure.shapes = shapes;
  options.measure.types = {Type::f32, Type::f64, Type::c64, Type::c128};
  options.side = {"left,right"};
  options.uplo = {"lower,upper"};
  options.trans = {"nn,nt,nc,tn,tt,tc,cn,ct,cc"};
  options.diag = {"non-unit,unit"};
  options.count = 3;
  std::vector<Call> calls;
  for (const Series& series : bench_calls(options)) {
    calls.insert(calls.end(), series.begin(), series.end());
  }
  return calls;
}

std::string fault_in(Problem& problem) {
  return problem.fault_in(problem.c<void>(), problem.call().shape.m);
}

Problem solved(Peer& blas, const Call& call) {
  Problem problem(blas.stand_in(call));
  problem.reset(problem.c<void>(), call.shape.m);
  blas.prepare(problem);
  blas.run(problem);
  return problem;
}

// An entry outside the triangle holds a NaN, and must not get a number.
template <class T>
int unnoticed_errors(Problem& problem) {
  const Call& call = problem.call();
  int unnoticed = 0;
  for (std::int64_t i = 0; i < call.shape.m * call.shape.n * call.count; ++i) {
    T& entry = problem.c<T>()[i];
    const T right = entry;
    entry = std::isnan(std::real(right)) ? T(0) : right + T(0.01F);
    unnoticed += fault_in(problem).empty() ? 1 : 0;
    entry = right;
  }
  return unnoticed;
}

}  // namespace

TEST_CASE("the check passes the BLAS's result for every routine, type and flag") {
  const auto blas = open_host_blas();
  for (const Call& call : every_call({{1, 1, 1}, {37, 21, 50}, {2, 3, 3000}, {150, 2, 1}})) {
    INFO(call.name(), " at ", call.size_name());
    Problem problem = solved(*blas, call);
    CHECK(fault_in(problem) == "");
  }
}

TEST_CASE("the check finds a change in any one entry, and a call that did nothing") {
  const auto blas = open_host_blas();
  for (const Call& call : every_call({{5, 4, 3}})) {
    INFO(call.name());
    Problem problem = solved(*blas, call);
    CHECK(with_element(call.type, [&]<class T>(T) { return unnoticed_errors<T>(problem); }) == 0);
    problem.reset(problem.c<void>(), call.shape.m);
    CHECK(fault_in(problem) != "");
  }
}

TEST_CASE("gemmt is checked on its own triangle of the whole product") {
  const auto blas = open_host_blas();
  for (const Call& call : every_call({{9, 9, 5}})) {
    if (call.routine != TESSERA_GEMMT) continue;
    INFO(call.name());
    Call whole = call;
    whole.routine = TESSERA_GEMM;
    Problem product = solved(*blas, whole.fitted());
    const Problem triangle(call);
    CHECK(triangle.fault_in(product.c<void>(), 9).ends_with("outside its triangle"));
    with_element(call.type, [&]<class T>(T) {
      for (int j = 0; j < 9; ++j) {
        for (int i = 0; i < 9; ++i) {
          if (call.uplo == TESSERA_LOWER ? i < j : i > j) product.c<T>()[i + 9 * j] = NAN;
        }
      }
    });
    CHECK(triangle.fault_in(product.c<void>(), 9) == "");
  }
}
