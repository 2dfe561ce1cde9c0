// A child process that this one stands in for: it gets this one's signals, and this one its end.
#ifndef TESSERA_CLI_RUN_PROCESS_HPP
#define TESSERA_CLI_RUN_PROCESS_HPP

#include <functional>

namespace tessera::cli {

struct Ending {
  int status = 0;
  int signal = 0;  // that killed it

  [[nodiscard]] bool failed() const { return status != 0 || signal != 0; }
};

// From now on signals wait for `supervise`, so that this process lives to clean up.
void hold_signals();

// Runs `body` in a child that exits with its result, and forwards signals until then. The child has
// the signal actions, mask and standard streams with which this process started.
Ending supervise(const std::function<int()>& body);

[[noreturn]] void end_as(Ending ending);

}  // namespace tessera::cli

#endif
