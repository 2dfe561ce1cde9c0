#include "bench/implementation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "bench/energy.hpp"
#include "bench/resident.hpp"

namespace tessera::cli {
namespace {

tessera_status factor(tessera_engine* engine, Problem& problem) {
  const Call& call = problem.call();
  const auto [m, n, k] = call.shape;
  const auto type = static_cast<tessera_type>(call.type);
  constexpr tessera_layout layout = TESSERA_COLUMN_MAJOR;
  void* const a = problem.factors<void>();
  void* const c = problem.c<void>();
  std::int64_t* const pivots = problem.pivots().data();
  switch (call.routine) {
    case TESSERA_POTRF:
      return tessera_potrf(engine, type, layout, call.uplo, n, c, m, nullptr);
    case TESSERA_GETRF:
      return tessera_getrf(engine, type, layout, m, n, c, m, pivots, nullptr);
    case TESSERA_POSV:
      return tessera_posv(engine, type, layout, call.uplo, k, n, a, k, c, k, nullptr);
    default:
      return tessera_gesv(engine, type, layout, k, n, a, k, pivots, c, k, nullptr);
  }
}

tessera_status refine(tessera_engine* engine, Problem& problem, std::int64_t& steps) {
  const Call& call = problem.call();
  const auto [m, n, k] = call.shape;
  const auto type = static_cast<tessera_type>(call.type);
  const void* const a = problem.a<void>();
  const void* const b = problem.b<void>();
  void* const x = problem.c<void>();
  if (call.routine == TESSERA_POSV) {
    return tessera_posv_mixed(engine, type, TESSERA_COLUMN_MAJOR, call.uplo, k, n, a, k, b, k, x, m,
                              &steps, nullptr);
  }
  return tessera_gesv_mixed(engine, type, TESSERA_COLUMN_MAJOR, k, n, a, k, b, k, x, m, &steps,
                            nullptr);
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
    case Form::factorisation:
    case Form::solve:
      return factor(engine, problem);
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

Run run_in_callers_memory(const Engine& engine, Problem& problem, bool mixed) {
  problem.reset();
  const std::string before = engine.stats();
  Run run;
  const Gauge gauge;
  const tessera_status status = with_element(problem.call().type, [&]<class T>(T zero) {
    const T one = 1;
    return mixed ? refine(engine.handle(), problem, run.refinements.emplace())
                 : submit(engine.handle(), problem, &one, &zero);
  });
  gauge.stop(run);
  if (status != TESSERA_OK) throw Error(status, tessera_last_error());
  run.work = work_between(before, engine.stats());
  run.record(problem.inspect());
  return run;
}

Trial engine_trial(const Engine& engine, Method method, Problem& problem) {
  if (method == Method::engine) return round_trip_trial(engine, problem);
  if (method == Method::chain) return chain_trial(engine, problem);
  if (method == Method::resident) return resident_trial(engine, problem);
  return [&engine, &problem, method] {
    return run_in_callers_memory(engine, problem, method == Method::mixed);
  };
}

Run run_on_peer(PeerCall& call, Problem& problem) {
  problem.reset();
  call.prepare();
  Run run;
  const Gauge gauge;
  call.run();
  gauge.stop(run);
  call.collect(run);
  run.record(problem.inspect());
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

void hold_factorisation_to(const Claim& claim, Run& run) {
  Claim with_host = claim;
  if (!claim.devices.empty()) with_host.devices.emplace_back("host");
  hold_to(with_host, 0, run);
  if (claim.devices.empty() || std::ranges::count(claim.devices, "host") > 0) return;
  if (std::ranges::none_of(run.work, [](const auto& w) { return w.id != "host" && w.tasks > 0; })) {
    run.declined = "it all stays on the host, as one panel or by min-flops; try a smaller --tile";
  }
}

Implementation peer_implementation(const std::shared_ptr<Peer>& peer) {
  return [peer](Problem& given) -> Trial {
    const Call call = peer->stand_in(given.call());
    const auto own = call == given.call() ? nullptr : std::make_shared<Problem>(call);
    Problem& problem = own ? *own : given;
    return [peer, own, &problem, bound = std::shared_ptr<PeerCall>(peer->bind(problem))] {
      return run_on_peer(*bound, problem);
    };
  };
}

Implementation engine_implementation(Engine& engine, Method method, const Claim& claim) {
  return [&engine, method, claim](Problem& problem) -> Trial {
    return [&engine, trial = engine_trial(engine, method, problem), method, claim,
            call = problem.call()] {
      Run run = trial();
      if (!run.failure.empty()) return run;
      run.resident = method != Method::caller && method != Method::mixed;
      add_latencies(engine, static_cast<tessera_type>(call.type), run.work);
      if (call.factors()) {
        hold_factorisation_to(claim, run);
      } else {
        hold_to(claim, call.flops() * (method == Method::chain ? chain_products : 1), run);
      }
      return run;
    };
  };
}

}  // namespace tessera::cli
