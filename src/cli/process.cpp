#include "process.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <tessera/error.hpp>

#include <csignal>
#include <new>
#include <system_error>

#include "errors.hpp"
#include "terminal/output.hpp"

namespace tessera::cli {

void prepare_process() {
  // A closed pipe or a full quota then fails the write, and half-written files are cleaned up.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  // The first process of a container gets only the signals that it handles.
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    if (getpid() == 1 && std::signal(number, [](int got) { _exit(128 + got); }) == SIG_IGN)
      (void)std::signal(number, SIG_IGN);
  }
  // A file opened later must not take the place of a closed stream. Writes to this one fail.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1 && open("/dev/null", O_RDONLY) == -1) return;
  }
}

Failure failure_of(const std::exception& error) {
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {exit_wrong_usage, error.what()};
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {exit_failed, "out of memory"};
  if (const auto* library = dynamic_cast<const Error*>(&error)) {
    const bool input = library->status() == TESSERA_INVALID_SETTING ||
                       library->status() == TESSERA_INVALID_ARGUMENT;
    return {input ? exit_wrong_usage : exit_failed, error.what()};
  }
  // A reader such as `head` that has seen enough needs no message.
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  const bool quiet = system != nullptr && system->code() == std::errc::broken_pipe;
  return {exit_failed, quiet ? "" : error.what()};
}

int complain(const Failure& failure) {
  if (*failure.message != '\0') tell(failure.message);
  return failure.status;
}

}  // namespace tessera::cli
