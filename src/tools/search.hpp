// The bounded search among a kernel's candidates. It knows nothing of devices, and has no clock.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tessera {

// Each call gives the seconds of one product, or throws a Failure.
using Stopwatch = std::function<double()>;

// Candidate 0 is the default.
struct Search {
  std::size_t candidates = 1;
  std::optional<std::size_t> stored;  // the winner of an earlier search
  // Builds a candidate and checks its results, or throws a Failure.
  std::function<Stopwatch(std::size_t)> enter;
  std::function<double()> clock;
  // The default and the stored one are tried whatever the time, and so is the final comparison.
  double deadline = 0;
};

struct Standing {
  bool tried = false;
  double seconds = 0;
  std::string error;  // why it was rejected
};

struct Ranking {
  std::vector<Standing> standings;
  std::optional<std::size_t> winner;  // none if all were rejected
  double speedup = 1;                 // over the default, in the final comparison
};

Ranking rank(const Search& search);

}  // namespace tessera
