// The `gemm` command: C = alpha op(A) op(B) + beta C0 on matrix files.
#ifndef TESSERA_CLI_GEMM_HPP
#define TESSERA_CLI_GEMM_HPP

#include <tessera/tessera.hpp>

#include <optional>
#include <string>

namespace tessera::cli {

// The arguments as typed. An empty text is an option that was not given.
struct GemmOptions {
  std::string a;
  std::string b;
  std::string c;       // --c, the file of C0
  std::string output;  // -o; without it the result goes to standard output
  std::string type;    // --type, in lower case and not yet checked
  bool trans_a = false;
  bool trans_b = false;
  bool json = false;
  double alpha = 1;
  std::optional<double> beta;
};

// Throws InputError for wrong usage or input. `main` flushes standard output and reports a failure
// to write it, whether through stdio or std::cout.
void run_gemm(const GemmOptions& options, const Settings& settings);

}  // namespace tessera::cli

#endif
