// A second child of `tessera run`, which sees what `run` itself cannot.
//
// Linux does not say whether a signal was sent to one process or to many. Nobody addresses the
// witness alone, so a signal that it gets too went to a process group or a control group, and the
// program has had it already. It also notices a SIGSTOP to `run`, which cannot be caught.
#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <atomic>
#include <span>
#include <vector>

#include "common/descriptor.hpp"

namespace tessera::cli {

using Signals = std::vector<signalfd_siginfo>;

// Appends all that can be read without waiting from a signalfd, or from a socket that carries its
// records. Returns false once the socket's other end is closed.
bool read_signals(int descriptor, Signals& signals);

// Closes all of this process's files but these.
void close_all_but(std::span<const int> kept);

// In a new child: ends it when `parent` ends, since SIGKILL cannot be forwarded.
void die_with(pid_t parent);

class Witness {
 public:
  // `signals` is a signalfd for every signal, all of which are blocked. `own_words` is the memory
  // of the command line up to the program's name.
  Witness(pid_t program, int signals, std::span<char> own_words);
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness();

  [[nodiscard]] pid_t pid() const { return pid_; }

  // Readable when it has signals to report. It is -1 if the witness was killed.
  [[nodiscard]] int descriptor() const { return socket_.get(); }

  // The signals that it has reported since the last call.
  Signals reports();

  // The same, after waiting for every signal that has been sent to it so far.
  Signals all_reports();

  // Stops this process by that signal, until it or the program is continued.
  void stop_with_program(int signal);

 private:
  pid_t pid_ = -1;
  Descriptor socket_;
  std::atomic<bool>* follows_program_ = nullptr;  // in memory that both processes share
};

}  // namespace tessera::cli
