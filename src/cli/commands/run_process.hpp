// A child process that this one stands in for: it gets this one's signals, and this one its end.
#pragma once

#include <functional>
#include <span>

namespace tessera::cli {

struct Ending {
  int status = 0;
  int signal = 0;  // that killed it

  [[nodiscard]] bool failed() const { return status != 0 || signal != 0; }
};

// Runs `body` in a child that exits with its result, and that ends if this process does.
Ending run_in_child(const std::function<int()>& body);

// From now on signals wait for `supervise`, so that this process lives to clean up.
void hold_signals();

inline constexpr int not_executable = 126;
inline constexpr int not_found = 127;

// Runs the program, whose words are the end of `main`'s own, with the signal actions, mask and
// files with which this process started. Until it ends it gets the signals that it would have got
// in this process's place, and the two are stopped and continued together.
// Unless `keep_files`, this process then has only standard error open: whoever is at the other end
// of a pipe must see it when the program closes its own.
Ending supervise(std::span<char*> program, bool keep_files);

[[noreturn]] void end_as(Ending ending);

}  // namespace tessera::cli
