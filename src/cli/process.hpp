// How a command's process starts, and the one place where errors become exit statuses.
#pragma once

#include <exception>

namespace tessera::cli {

inline constexpr int exit_failed = 1;
inline constexpr int exit_wrong_usage = 2;

// Sets the signals and the standard streams.
void prepare_process();

struct Failure {
  int status = exit_failed;
  const char* message = "";  // lasts as long as the exception; empty if nothing need be said
};

Failure failure_of(const std::exception& error);

// Prints the message, and returns the status.
int complain(const Failure& failure);

}  // namespace tessera::cli
