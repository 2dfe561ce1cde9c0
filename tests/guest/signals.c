/* Takes every signal, and prints its number and value, until its input ends. A line of input is a
   command: `stop N` and `parent N` send N to itself with the default action and to its parent,
   `group` makes a process group, and `close` closes its output. */
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

static void obey(const char* line) {
  const int number = (int)strtol(line + strcspn(line, " "), NULL, 10);
  if (strncmp(line, "stop", 4) == 0) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    (void)raise(number);
    sigprocmask(SIG_BLOCK, &only, NULL);
  } else if (strncmp(line, "parent", 6) == 0) {
    kill(getppid(), number);
  } else if (strncmp(line, "group", 5) == 0) {
    setpgid(0, 0);
    dprintf(STDOUT_FILENO, "moved\n");
  } else {
    close(STDOUT_FILENO);
  }
}

int main(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  struct pollfd waits[] = {{signalfd(-1, &all, 0), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
  dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
  while (poll(waits, 2, -1) > 0) {
    struct signalfd_siginfo got;
    char line[32] = "";
    if (waits[0].revents != 0) {
      if (read(waits[0].fd, &got, sizeof got) <= 0) return 1;
      dprintf(STDOUT_FILENO, "%u %d\n", got.ssi_signo, got.ssi_int);
    } else if (read(STDIN_FILENO, line, sizeof line - 1) > 0) {
      obey(line);
    } else {
      return 0;
    }
  }
  return 1;
}
