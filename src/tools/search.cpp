#include "tools/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/error.hpp"

namespace tessera {
namespace {

constexpr int screening_runs = 3;
// Of two equal kernels, one wins that many rounds once in 170 comparisons, before the margin.
constexpr std::size_t rounds = 11;
constexpr std::size_t rounds_to_win = 10;
constexpr double margin = 1.02;

class Contest {
 public:
  explicit Contest(const Search& search) : search_(search) {
    ranking_.standings.resize(search.candidates);
  }

  Ranking run() {
    screen(0);
    if (search_.stored) screen(*search_.stored);
    for (std::size_t index = 1; index < search_.candidates && has_time(); ++index) screen(index);
    // Each must beat the one before, so that noise changes nothing that is in use.
    for (const std::optional<std::size_t> next :
         {std::optional<std::size_t>(0), search_.stored, best_}) {
      if (next && next != ranking_.winner && finalists_.contains(*next)) challenge(*next);
    }
    return ranking_;
  }

 private:
  // For one more candidate like the slowest so far, and then the final.
  [[nodiscard]] bool has_time() const {
    return search_.clock() + longest_screening_ + 2 * rounds * run_seconds_ < search_.deadline;
  }

  void screen(std::size_t index) {
    Standing& standing = ranking_.standings[index];
    if (standing.tried) return;
    standing.tried = true;
    const double start = search_.clock();
    try {
      finalists_[index] = search_.enter(index);
      const double built = search_.clock();
      standing.seconds = INFINITY;
      for (int run = 0; run < screening_runs; ++run) {
        standing.seconds = std::min(standing.seconds, finalists_[index]());
      }
      if (!best_ || standing.seconds < ranking_.standings[*best_].seconds) {
        best_ = index;
        run_seconds_ = (search_.clock() - built) / screening_runs;
      }
    } catch (const Failure& failure) {
      reject(index, failure);
    }
    // Each holds a device's memory.
    std::erase_if(finalists_, [&](const auto& one) {
      return one.first != 0 && one.first != best_ && one.first != search_.stored;
    });
    longest_screening_ = std::max(longest_screening_, search_.clock() - start);
  }

  void reject(std::size_t index, const Failure& failure) {
    ranking_.standings[index] = {true, 0, failure.what()};
    finalists_.erase(index);
  }

  // The two take turns, and at going first too, so that a change of load or clock hits both.
  void challenge(std::size_t challenger) {
    if (!ranking_.winner) {
      ranking_.winner = challenger;
      return;
    }
    const std::array pair{*ranking_.winner, challenger};
    std::array<double, rounds> ratios{};
    for (std::size_t round = 0; round < rounds; ++round) {
      std::array<double, 2> seconds{};
      for (const std::size_t side : {round % 2, 1 - round % 2}) {
        try {
          seconds[side] = finalists_.at(pair[side])();
        } catch (const Failure& failure) {
          reject(pair[side], failure);
          ranking_.winner = pair[1 - side];
          if (side == 0) ranking_.speedup = 1;
          return;
        }
      }
      ratios[round] = seconds[0] / seconds[1];
    }
    std::ranges::sort(ratios);
    const double median = ratios[rounds / 2];
    if (median < margin || ratios[rounds - rounds_to_win] <= 1) return;
    ranking_.winner = challenger;
    ranking_.speedup *= median;
  }

  const Search& search_;
  Ranking ranking_;
  std::map<std::size_t, Stopwatch> finalists_;
  std::optional<std::size_t> best_;
  double longest_screening_ = 0;
  double run_seconds_ = 0;
};

}  // namespace

Ranking rank(const Search& search) { return Contest(search).run(); }

}  // namespace tessera
