// The `cholesky` and `solve` commands: A = L L' and A X = B on matrix files.
#pragma once

#include <tessera/tessera.hpp>

#include <string>

#include "commands/operand_reader.hpp"

namespace tessera::cli {

// The arguments as typed. An empty text is an option that was not given.
struct SolveOptions {
  std::string a;
  std::string b;
  std::string output;    // -o; without it the result goes to standard output
  std::string type;      // --type, in lower case and not yet checked
  std::string triangle;  // --triangle, likewise
  bool spd = false;
  bool mixed = false;
  bool json = false;
  TableFlags tables;
};

// Both throw InputError for wrong usage or input, and std::runtime_error for a matrix that is
// singular or not positive definite.
void run_cholesky(const SolveOptions& options, const Settings& settings);
void run_solve(const SolveOptions& options, const Settings& settings);

}  // namespace tessera::cli
