#include "run_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

namespace tessera::cli {
namespace {

// What `main` and `hold_signals` change for this process's own sake.
class Inheritance {
 public:
  Inheritance() noexcept {
    sigprocmask(SIG_BLOCK, nullptr, &mask_);
    for (std::size_t i = 0; i < changed.size(); ++i) sigaction(changed[i], nullptr, &actions_[i]);
    for (int stream = 0; stream < streams; ++stream) closed_[stream] = fcntl(stream, F_GETFD) == -1;
  }

  void restore() const {
    for (int stream = 0; stream < streams; ++stream) {
      if (closed_[stream]) close(stream);
    }
    for (std::size_t i = 0; i < changed.size(); ++i) sigaction(changed[i], &actions_[i], nullptr);
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  static constexpr std::array changed{SIGPIPE, SIGXFSZ, SIGCHLD};
  static constexpr int streams = 3;

  sigset_t mask_{};
  std::array<struct sigaction, changed.size()> actions_{};
  std::array<bool, streams> closed_{};
};

const Inheritance inheritance;

// Job control stops and continues the whole process group, this process included.
sigset_t held_signals() {
  sigset_t held;
  sigfillset(&held);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&held, signal);
  return held;
}

bool is_for_child(const siginfo_t& info, pid_t child) {
  if (info.si_code != SI_KERNEL) return info.si_pid != child;
  // A terminal sends these to the whole group, except that a hang-up first reaches only the leader.
  if (info.si_signo == SIGHUP) return getsid(0) == getpid();
  const bool from_terminal =
      info.si_signo == SIGINT || info.si_signo == SIGQUIT || info.si_signo == SIGWINCH;
  return !from_terminal;
}

[[noreturn]] void become_child(const std::function<int()>& body, pid_t parent) noexcept {
  // SIGKILL cannot be forwarded.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  inheritance.restore();
  _exit(body());
}

}  // namespace

void hold_signals() {
  // While SIGCHLD is ignored, a child's status is thrown away.
  (void)std::signal(SIGCHLD, SIG_DFL);
  const sigset_t held = held_signals();
  sigprocmask(SIG_BLOCK, &held, nullptr);
}

Ending supervise(const std::function<int()>& body) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) become_child(body, parent);

  const sigset_t held = held_signals();
  while (true) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&held, &info);
    int status = 0;
    if (signal == SIGCHLD && waitpid(child, &status, WNOHANG) == child) {
      return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)}
                                 : Ending{.status = WEXITSTATUS(status)};
    }
    if (signal > 0 && signal != SIGCHLD && is_for_child(info, child)) kill(child, signal);
  }
}

void end_as(Ending ending) {
  if (ending.signal == 0) std::exit(ending.status);
  // A core of this process would overwrite the program's.
  prctl(PR_SET_DUMPABLE, 0);
  (void)std::signal(ending.signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, ending.signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  (void)std::raise(ending.signal);
  // The first process of a container cannot be killed so.
  _exit(128 + ending.signal);
}

}  // namespace tessera::cli
