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

// The real part comes first, so `one` and `zero` also serve where a scalar is real.
tessera_status submit(tessera_engine* engine, Problem& problem, const void* one, const void* zero) {
  const Call& call = problem.call();
  const auto [m, n, k] = call.shape;
  const auto type = static_cast<tessera_type>(call.type);
  constexpr tessera_layout layout = TESSERA_COLUMN_MAJOR;
  const void* const a = problem.a<void>();
  const void* const b = problem.b<void>();
  void* const c = problem.c<void>();
  const std::int64_t lda = call.a().rows;
  const std::int64_t ldb = call.b().rows;
  const bool hermitian = call.info().hermitian;
  switch (call.info().form) {
    case Form::symmetric:
      return (hermitian ? tessera_hemm : tessera_symm)(engine, type, layout, call.side, call.uplo,
                                                       m, n, one, a, lda, b, ldb, zero, c, m);
    case Form::rank_k:
      return (hermitian ? tessera_herk : tessera_syrk)(engine, type, layout, call.uplo,
                                                       call.trans_a, n, k, one, a, lda, zero, c, m);
    case Form::rank_2k:
      return (hermitian ? tessera_her2k : tessera_syr2k)(
          engine, type, layout, call.uplo, call.trans_a, n, k, one, a, lda, b, ldb, zero, c, m);
    case Form::triangular:
      return (call.routine == TESSERA_TRSM ? tessera_trsm : tessera_trmm)(
          engine, type, layout, call.side, call.uplo, call.trans_a, call.diagonal, m, n, one, a,
          lda, c, m);
    case Form::general:
      break;
  }
  if (call.routine == TESSERA_GEMMT) {
    return tessera_gemmt(engine, type, layout, call.uplo, call.trans_a, call.trans_b, n, k, one, a,
                         lda, b, ldb, zero, c, m);
  }
  if (call.routine == TESSERA_GEMM_BATCHED) {
    return tessera_gemm_strided_batched(engine, type, layout, call.trans_a, call.trans_b, m, n, k,
                                        one, a, lda, m * k, b, ldb, k * n, zero, c, m, m * n,
                                        call.count, nullptr);
  }
  return tessera_gemm(engine, type, layout, call.trans_a, call.trans_b, m, n, k, one, a, lda, b,
                      ldb, zero, c, m);
}

Run run_in_callers_memory(const Engine& engine, Problem& problem) {
  const std::int64_t ldc = problem.call().shape.m;
  problem.reset(problem.c<void>(), ldc);
  const std::string before = engine.stats();
  Run run;
  const Stopwatch watch;
  const tessera_status status = with_element(problem.call().type, [&]<class T>(T zero) {
    const T one = 1;
    return submit(engine.handle(), problem, &one, &zero);
  });
  run.seconds = watch.seconds();
  if (status != TESSERA_OK) throw Error(status, tessera_last_error());
  run.work = work_between(before, engine.stats());
  run.failure = failure_of(problem, problem.c<void>(), ldc);
  return run;
}

template <class T>
class EngineMatrices {
 public:
  EngineMatrices(const Engine& engine, const Call& call)
      : a_(engine.matrix<T>(call.a().rows, call.a().columns)),
        b_(engine.matrix<T>(call.b().rows, call.b().columns)),
        c_(engine.matrix<T>(call.shape.m, call.shape.n)) {}

  Run run(const Engine& engine, const Problem& problem, Storage storage) {
    {
      const Mapping<T> c = c_.map(Access::write);
      problem.reset(c.data(), c.leading_dimension());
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
    engine.gemm<T>(static_cast<Transpose>(problem.call().trans_a),
                   static_cast<Transpose>(problem.call().trans_b), 1, a_, b_, 0, c_);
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

Trial engine_trial(const Engine& engine, Storage storage, Problem& problem) {
  if (storage == Storage::caller) {
    return [&engine, &problem] { return run_in_callers_memory(engine, problem); };
  }
  return with_real_element(problem.call().type, [&]<class T>(T) -> Trial {
    const auto matrices = std::make_shared<EngineMatrices<T>>(engine, problem.call());
    return
        [&engine, &problem, storage, matrices] { return matrices->run(engine, problem, storage); };
  });
}

Run run_on_peer(Peer& peer, Problem& problem) {
  const std::int64_t ldc = problem.call().shape.m;
  problem.reset(problem.c<void>(), ldc);
  peer.prepare(problem);
  Run run;
  const Stopwatch watch;
  peer.run(problem);
  run.seconds = watch.seconds();
  run.failure = failure_of(problem, problem.c<void>(), ldc);
  return run;
}

}  // namespace

void hold_to(const Claim& claim, double flops, Run& run) {
  const auto failed = std::ranges::find_if(run.work, [](const auto& w) { return w.failures > 0; });
  if (failed != run.work.end()) {
    run.failure = fmt::format("device {} failed, and its work was redone elsewhere", failed->id);
    return;
  }
  double done = 0;
  for (const DeviceWork& work : run.work) {
    if (work.tasks == 0) continue;
    done += work.flops;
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
  if (done < 0.999 * flops) {
    run.failure = fmt::format("the statistics account for {:.0f} of {:.0f} flops", done, flops);
  }
}

Contender peer_contender(const std::shared_ptr<Peer>& peer) {
  return [peer](Problem& problem) -> Trial {
    const Call call = peer->stand_in(problem.call());
    if (call == problem.call()) return [peer, &problem] { return run_on_peer(*peer, problem); };
    return [peer, own = std::make_shared<Problem>(call)] { return run_on_peer(*peer, *own); };
  };
}

Contender engine_contender(Engine& engine, Storage storage, const Claim& claim) {
  return [&engine, storage, claim](Problem& problem) -> Trial {
    const Trial trial = engine_trial(engine, storage, problem);
    return [trial, claim, flops = problem.call().flops()] {
      Run run = trial();
      if (run.failure.empty()) hold_to(claim, flops, run);
      return run;
    };
  };
}

}  // namespace tessera::cli
