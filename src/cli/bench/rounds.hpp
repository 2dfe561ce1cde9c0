// Times several implementations on one problem in interleaved rounds, leaving out the too slow.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "bench/implementation.hpp"
#include "bench/session.hpp"
#include "bench/timing.hpp"

namespace tessera::cli {

inline constexpr double no_limit = std::numeric_limits<double>::infinity();

// An implementation in one type, and what is known of it from size to size.
struct Benchmark {
  std::string subject;
  Implementation implementation;  // empty once it has failed, or if it never could run
  double time_limit = no_limit;   // a product predicted to take longer is skipped
  bool baseline = false;          // it runs only beside a benchmark that is not one
  double budget = no_limit;       // it leaves a problem's rounds when they have taken this long

  // Its largest product so far, from which the next is predicted.
  double known_flops = 0;
  double known_seconds = 0;

  [[nodiscard]] double predicted_seconds(double flops) const {
    return known_flops > 0 ? known_seconds * flops / known_flops : no_limit;
  }
};

// Rounds go on past `least`, up to `most`, while the problem has taken less than `patience`.
struct Rounds {
  int least = 1;
  int most = 1;
  double patience = no_limit;
};

// A timing for each benchmark. The session's notes say why a benchmark has none.
std::vector<Timing> time_in_rounds(std::vector<Benchmark>& benchmarks, Problem& problem,
                                   Rounds rounds, Session& session);

}  // namespace tessera::cli
