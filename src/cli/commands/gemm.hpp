// The `gemm` command: C = alpha op(A) op(B) + beta C0 on matrix files.
#pragma once

#include <tessera/tessera.hpp>

#include <complex>
#include <cstdint>
#include <optional>
#include <string>

#include "commands/operand_reader.hpp"

namespace tessera::cli {

// --alpha or --beta.
struct Scalar {
  std::complex<double> value;
  bool complex = false;  // as in NumPy, also 1+0j makes the product complex
};

// Throws InputError unless the text is a finite number.
Scalar parse_scalar(const char* option, const std::string& text);

// In bytes. Throws InputError unless the text is a size such as 1.5GiB.
std::uint64_t parse_host_memory(const std::string& text);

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
  Scalar alpha{1};
  std::optional<Scalar> beta;
  std::uint64_t host_memory = 0;  // in bytes; 0 leaves it to what is free
  TableFlags tables;
};

// Throws InputError for wrong usage or input. `main` flushes standard output and reports a failure
// to write it, whether through stdio or std::cout.
void run_gemm(const GemmOptions& options, const Settings& settings);

}  // namespace tessera::cli
