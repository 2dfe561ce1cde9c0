// What `tessera run` says at the end: the totals of all the program's processes.
#pragma once

#include <string>
#include <vector>

namespace tessera::cli {

struct ProcessTotals {
  std::string stats;  // may be empty or cut short unless `complete`
  bool complete = false;
};

// One `stats` document, with the further keys "processes" and "incomplete_processes".
std::string run_totals(const std::vector<ProcessTotals>& processes);

// That document for people.
std::string run_summary(const std::string& totals);

}  // namespace tessera::cli
