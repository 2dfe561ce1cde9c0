#include "commands/side_output.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

std::vector<std::string> side_output_errors;

}  // namespace

void write_side_output(const std::function<void()>& write) {
  try {
    write();
  } catch (const std::exception& error) {
    if (std::ranges::count(side_output_errors, error.what()) == 0)
      side_output_errors.emplace_back(error.what());
  }
}

void close_engine(Engine& engine) {
  write_side_output([&] { engine.close(); });
}

void require_side_outputs() {
  if (side_output_errors.empty()) return;
  throw std::runtime_error(joined(side_output_errors, "; ") + "; the rest of the work is complete");
}

}  // namespace tessera::cli
