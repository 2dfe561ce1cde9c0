#include "measure/contender.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace tessera::cli {
namespace {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

std::string failure_of(const Problem& problem, const void* result, std::int64_t leading_dimension) {
  const std::string fault = problem.fault_in(result, leading_dimension);
  return fault.empty() ? fault : "wrong result: " + fault;
}

template <class T>
Run run_in_callers_memory(const Engine& engine, Problem& problem) {
  const auto [m, n, k] = problem.shape();
  problem.poison(problem.c<T>(), m);
  const std::string before = engine.stats();
  Run run;
  const Stopwatch watch;
  engine.gemm<T>(Layout::column_major, Transpose::no, Transpose::no, m, n, k, 1, problem.a<T>(), m,
                 problem.b<T>(), k, 0, problem.c<T>(), m);
  run.seconds = watch.seconds();
  run.work = work_between(before, engine.stats());
  run.failure = failure_of(problem, problem.c<T>(), m);
  return run;
}

template <class T>
class EngineMatrices {
 public:
  EngineMatrices(const Engine& engine, Shape shape)
      : a_(engine.matrix<T>(shape.m, shape.k)),
        b_(engine.matrix<T>(shape.k, shape.n)),
        c_(engine.matrix<T>(shape.m, shape.n)) {}

  Run run(const Engine& engine, const Problem& problem, Storage storage) {
    {
      const Mapping<T> c = c_.map(Access::write);
      problem.poison(c.data(), c.leading_dimension());
    }
    std::vector<Mapping<T>> inputs;
    if (storage == Storage::engine || !written_) {
      inputs.push_back(write(a_, problem.a<T>()));
      inputs.push_back(write(b_, problem.b<T>()));
      written_ = true;
    }
    const std::string before = engine.stats();
    const Stopwatch watch;
    inputs.clear();
    engine.gemm<T>(Transpose::no, Transpose::no, 1, a_, b_, 0, c_);
    const Mapping<T> c = c_.map(Access::read);
    Run run;
    run.seconds = watch.seconds();
    run.work = work_between(before, engine.stats());
    run.failure = failure_of(problem, c.data(), c.leading_dimension());
    return run;
  }

 private:
  static Mapping<T> write(const Matrix<T>& matrix, const T* elements) {
    Mapping<T> mapping = matrix.map(Access::write);
    for (std::int64_t j = 0; j < matrix.columns(); ++j) {
      std::copy_n(elements + j * matrix.rows(), matrix.rows(), &mapping(0, j));
    }
    return mapping;
  }

  Matrix<T> a_;
  Matrix<T> b_;
  Matrix<T> c_;
  bool written_ = false;
};

template <class T>
Trial engine_trial(const Engine& engine, Storage storage, Problem& problem) {
  if (storage == Storage::caller) {
    return [&engine, &problem] { return run_in_callers_memory<T>(engine, problem); };
  }
  const auto matrices = std::make_shared<EngineMatrices<T>>(engine, problem.shape());
  return [&engine, &problem, storage, matrices] { return matrices->run(engine, problem, storage); };
}

}  // namespace

void hold_to(const Claim& claim, Shape shape, Run& run) {
  const auto failed = std::ranges::find_if(run.work, [](const auto& w) { return w.failures > 0; });
  if (failed != run.work.end()) {
    run.failure = fmt::format("device {} failed, and its work was redone elsewhere", failed->id);
    return;
  }
  double flops = 0;
  for (const DeviceWork& work : run.work) {
    if (work.tasks == 0) continue;
    flops += work.flops;
    const bool named = claim.devices.empty() || std::ranges::count(claim.devices, work.id) > 0;
    if (!named && work.id == "host" && !claim.min_flops.empty() && claim.min_flops != "0") {
      run.declined = fmt::format("min-flops {} keeps this size on the host", claim.min_flops);
    } else if (!named) {
      run.failure = fmt::format("the statistics show work on {}, which was not asked", work.id);
    } else if (work.id != "host" && !claim.memory.empty() && work.memory != claim.memory) {
      run.failure =
          fmt::format("device {} used {} in place of {}", work.id, work.memory, claim.memory);
    }
  }
  // The margin is for the rounding of cumulative totals.
  if (flops < 0.999 * shape.flops()) {
    run.failure =
        fmt::format("the statistics account for {:.0f} of {:.0f} flops", flops, shape.flops());
  }
}

Contender peer_contender(const std::shared_ptr<Peer>& peer) {
  return [peer](Problem& problem) -> Trial {
    return [peer, &problem] {
      problem.poison(problem.c<std::byte>(), problem.shape().m);
      peer->prepare(problem);
      Run run;
      const Stopwatch watch;
      peer->multiply(problem);
      run.seconds = watch.seconds();
      run.failure = failure_of(problem, problem.c<std::byte>(), problem.shape().m);
      return run;
    };
  };
}

Contender engine_contender(Engine& engine, Storage storage, const Claim& claim) {
  return [&engine, storage, claim](Problem& problem) -> Trial {
    const Trial trial = with_element(
        problem.type(), [&]<class T>(T) { return engine_trial<T>(engine, storage, problem); });
    return [trial, claim, shape = problem.shape()] {
      Run run = trial();
      if (run.failure.empty()) hold_to(claim, shape, run);
      return run;
    };
  };
}

}  // namespace tessera::cli
