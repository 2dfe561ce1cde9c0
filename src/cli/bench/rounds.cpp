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

// One lane on one problem.
class Entry {
 public:
  Entry(Lane& lane, Problem& problem, Session& session)
      : lane_(&lane), problem_(&problem), session_(&session), running_(lane.implementation) {}

  void warm_up() {
    attempt("warming up", [this] {
      if (!affordable()) return;
      trial_ = lane_->implementation(*problem_);
      latest_seconds_ = accept(trial_()).seconds;
    });
  }

  void run_round(const std::string& stage) {
    if (spent_ >= lane_->budget) return;
    attempt(stage, [this] {
      wait_until_idle();
      if (latest_seconds_ < brief_seconds) accept(trial_());
      if (!running_) return;
      timing_.runs.push_back(accept(trial_()));
      latest_seconds_ = timing_.runs.back().seconds;
      spent_ += latest_seconds_;
    });
  }

  Timing finish() {
    if (!running_) return {};
    if (problem_->call().flops() >= lane_->known_flops) {
      lane_->known_flops = problem_->call().flops();
      lane_->known_seconds = timing_.best_seconds();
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
        fmt::format("size {}, {}, {}", problem_->call().size_name(), lane_->subject, stage));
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
    const Call& call = problem_->call();
    const double limit = lane_->time_limit;
    for (std::int64_t edge = 16; lane_->predicted_seconds(call.flops()) > limit; edge *= 2) {
      const Call corner = call.corner(edge);
      if (corner == call && lane_->known_flops == 0) break;
      if (corner == call || lane_->known_seconds >= std::min(limit, telling_seconds)) {
        skip("a product is predicted to take too long; --time-limit 0 runs it anyway");
        return false;
      }
      if (corner.flops() > lane_->known_flops) probe(corner);
      if (!running_) return false;
    }
    return true;
  }

  void probe(const Call& call) {
    Problem small(call);
    const Trial trial = lane_->implementation(small);
    lane_->known_flops = call.flops();
    lane_->known_seconds = no_limit;
    // Twice, since the first run may compile.
    for (int i = 0; i < 2 && running_; ++i) {
      const Run run = trial();
      if (!run.failure.empty()) fail(fmt::format("{} (trying {})", run.failure, call.size_name()));
      lane_->known_seconds = std::min(lane_->known_seconds, run.seconds);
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
    session_->notes().skip(lane_->subject, reason, problem_->call().size_name());
    running_ = false;
  }

  void fail(const std::string& reason) {
    session_->notes().failures.push_back({lane_->subject, reason, {problem_->call().size_name()}});
    lane_->implementation = nullptr;
    running_ = false;
  }

  Lane* lane_;
  Problem* problem_;
  Session* session_;
  bool running_;
  Trial trial_;
  Timing timing_;
  double latest_seconds_ = 0;
  double spent_ = 0;
};

}  // namespace

std::vector<Timing> race(std::vector<Lane>& lanes, Problem& problem, Rounds rounds,
                         Session& session) {
  std::vector<Entry> entries;
  entries.reserve(lanes.size());
  bool contested = false;
  for (Lane& lane : lanes) {
    Entry& entry = entries.emplace_back(lane, problem, session);
    if (lane.baseline) continue;
    entry.warm_up();
    contested = contested || entry.running();
  }
  std::vector<Timing> timings(entries.size());
  if (!contested) {
    session.progress().clear();
    return timings;
  }
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i].baseline) entries[i].warm_up();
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
