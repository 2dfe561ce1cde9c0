#include "bench/rounds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>
#include <utility>

#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

// A product shorter than this would mostly show the waking of threads after the pause.
constexpr double brief_seconds = 0.02;

// A product that takes this long is no longer dominated by latency, and predicts larger ones.
constexpr double telling_seconds = 0.1;

// OpenBLAS's threads spin for a while after a call, and would take cores from the next
// implementation.
void wait_until_idle() {
  constexpr auto slice = std::chrono::milliseconds(10);
  for (int i = 0; i < 30; ++i) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(slice);
    if (std::clock() - before < CLOCKS_PER_SEC / 1000) return;
  }
}

// One benchmark on one problem.
class Entry {
 public:
  Entry(Benchmark& benchmark, Problem& problem, Session& session)
      : benchmark_(&benchmark),
        problem_(&problem),
        session_(&session),
        running_(benchmark.implementation) {}

  void warm_up() {
    attempt("warming up", [this] {
      if (!affordable()) return;
      runner_ = benchmark_->implementation(*problem_);
      latest_seconds_ = accept(runner_()).seconds;
    });
  }

  void run_round(const std::string& stage) {
    if (spent_ >= benchmark_->budget) return;
    attempt(stage, [this] {
      wait_until_idle();
      if (latest_seconds_ < brief_seconds) accept(runner_());
      if (!running_) return;
      timing_.runs.push_back(accept(runner_()));
      latest_seconds_ = timing_.runs.back().seconds;
      spent_ += latest_seconds_;
    });
  }

  Timing finish() {
    if (!running_) return {};
    if (problem_->call().flops() >= benchmark_->known_flops) {
      benchmark_->known_flops = problem_->call().flops();
      benchmark_->known_seconds = timing_.best_seconds();
    }
    return std::move(timing_);
  }

  [[nodiscard]] bool running() const { return running_; }
  [[nodiscard]] double spent() const { return spent_; }

 private:
  // One implementation's trouble must not cost the others their figures. A wrong setting ends all.
  template <class Step>
  void attempt(const std::string& stage, const Step& step) {
    if (!running_) return;
    session_->progress().set_heading(
        fmt::format("size {}, {}, {}", problem_->call().size_name(), benchmark_->subject, stage));
    session_->progress().show("running");
    try {
      step();
    } catch (const PeerUnavailable& error) {
      skip(error.what());
    } catch (const Error& error) {
      if (error.status() == TESSERA_INVALID_SETTING) throw;
      if (error.status() == TESSERA_OUT_OF_MEMORY) {
        skip(error.what());
      } else {
        fail(error.what());
      }
    } catch (const std::runtime_error& error) {
      fail(error.what());
    }
  }

  // Tries ever larger corners of the problem until they show whether it fits the time limit.
  bool affordable() {
    const BenchCall& call = problem_->call();
    const double limit = benchmark_->time_limit;
    for (std::int64_t edge = 16; benchmark_->predicted_seconds(call.flops()) > limit; edge *= 2) {
      const BenchCall corner = call.corner(edge);
      if (corner == call && benchmark_->known_flops == 0) break;
      if (corner == call || benchmark_->known_seconds >= std::min(limit, telling_seconds)) {
        skip("a product is predicted to take too long; --time-limit 0 runs it anyway");
        return false;
      }
      if (corner.flops() > benchmark_->known_flops) probe(corner);
      if (!running_) return false;
    }
    return true;
  }

  void probe(const BenchCall& call) {
    Problem small(call);
    const Runner runner = benchmark_->implementation(small);
    benchmark_->known_flops = call.flops();
    benchmark_->known_seconds = no_limit;
    // Twice, since the first run may compile.
    for (int i = 0; i < 2 && running_; ++i) {
      const Run run = runner();
      if (!run.failure.empty()) fail(fmt::format("{} (trying {})", run.failure, call.size_name()));
      benchmark_->known_seconds = std::min(benchmark_->known_seconds, run.seconds);
    }
  }

  Run accept(Run run) {
    if (!run.failure.empty()) {
      fail(run.failure);
    } else if (!run.declined.empty()) {
      skip(run.declined);
    }
    return run;
  }

  void skip(const std::string& reason) {
    session_->notes().skip(benchmark_->subject, reason, problem_->call().size_name());
    running_ = false;
  }

  void fail(const std::string& reason) {
    session_->notes().failures.push_back(
        {benchmark_->subject, reason, {problem_->call().size_name()}});
    benchmark_->implementation = nullptr;
    running_ = false;
  }

  Benchmark* benchmark_;
  Problem* problem_;
  Session* session_;
  bool running_;
  Runner runner_;
  Timing timing_;
  double latest_seconds_ = 0;
  double spent_ = 0;
};

}  // namespace

std::vector<Timing> time_in_rounds(std::vector<Benchmark>& benchmarks, Problem& problem,
                                   Rounds rounds, Session& session) {
  std::vector<Entry> entries;
  entries.reserve(benchmarks.size());
  bool any_running = false;
  for (Benchmark& benchmark : benchmarks) {
    Entry& entry = entries.emplace_back(benchmark, problem, session);
    if (benchmark.baseline) continue;
    entry.warm_up();
    any_running = any_running || entry.running();
  }
  std::vector<Timing> timings(entries.size());
  if (!any_running) {
    session.progress().clear();
    return timings;
  }
  for (std::size_t i = 0; i < benchmarks.size(); ++i) {
    if (benchmarks[i].baseline) entries[i].warm_up();
  }

  for (int round = 0; round < rounds.most; ++round) {
    double spent = 0;
    for (const Entry& entry : entries) spent += entry.spent();
    if (round >= rounds.least && spent >= rounds.patience) break;
    // The order rotates, so that no implementation always comes first.
    for (std::size_t i = 0; i < entries.size(); ++i) {
      entries[(i + static_cast<std::size_t>(round)) % entries.size()].run_round(
          fmt::format("round {} of {}", round + 1, rounds.most));
    }
  }
  session.progress().clear();
  std::ranges::transform(entries, timings.begin(), &Entry::finish);
  return timings;
}

}  // namespace tessera::cli
