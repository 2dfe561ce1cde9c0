/* Prints all of a process's state that a library could disturb, in a form that two runs share. */
#define _GNU_SOURCE
#include "state.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void print_floating_point(void) {
  volatile double tiny = 0x1p-1060;
  printf("rounding %d, traps %d, flags %d", fegetround(), fegetexcept(),
         fetestexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO));
  printf(", flushes %d\n", tiny * 0.5 == 0);
}

static void print_set(const sigset_t* set) {
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(set, number) == 1) printf(" %d", number);
  }
  printf("\n");
}

static void print_signals(void) {
  /* The C library adds a flag of its own to an action that is put back. */
  const unsigned flags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_NODEFER | SA_ONSTACK | SA_RESETHAND |
                         SA_RESTART | SA_SIGINFO;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL) continue;
    Dl_info owner = {.dli_fname = "ignored"};
    if (action.sa_handler != SIG_IGN) dladdr((void*)action.sa_handler, &owner);
    printf("signal %d: %s, flags %x, mask", number, owner.dli_fname, action.sa_flags & flags);
    print_set(&action.sa_mask);
  }
  sigset_t set;
  pthread_sigmask(SIG_BLOCK, NULL, &set);
  printf("blocked:");
  print_set(&set);
  sigpending(&set);
  printf("pending:");
  print_set(&set);
  stack_t stack;
  sigaltstack(NULL, &stack);
  printf("signal stack: %zu\n", stack.ss_size);
}

enum Thread { GONE, TAKES_SIGNALS, BLOCKS_SIGNALS, UNSETTLED };

/* A thread blocks all signals while it starts and while it ends, so it is judged in its sleep. */
static enum Thread look_at(const char* thread) {
  char line[300];
  (void)snprintf(line, sizeof line, "/proc/self/task/%s/status", thread);
  FILE* status = fopen(line, "re");
  if (status == NULL) return GONE;
  int sleeps = 0;
  unsigned long long blocked = ~0ULL;
  while (fgets(line, sizeof line, status) != NULL) {
    sleeps |= strncmp(line, "State:\tS", 8) == 0;
    if (strncmp(line, "SigBlk:", 7) == 0) blocked = strtoull(line + 7, NULL, 16);
  }
  (void)fclose(status);
  if (sleeps && (blocked >> (SIGTERM - 1) & 1) != 0) return BLOCKS_SIGNALS;
  return sleeps || strtol(thread, NULL, 10) == gettid() ? TAKES_SIGNALS : UNSETTLED;
}

static void print_threads(void) {
  int all = 0;
  int open = 0;
  DIR* threads = opendir("/proc/self/task");
  if (threads == NULL) abort();
  for (const struct dirent* entry; (entry = readdir(threads)) != NULL;) {
    if (entry->d_name[0] == '.') continue;
    enum Thread thread = GONE;
    while ((thread = look_at(entry->d_name)) == UNSETTLED) usleep(1000);
    all += thread != GONE;
    open += thread == TAKES_SIGNALS;
  }
  closedir(threads);
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  printf("all threads: %d\nthreads that take signals: %d\ncores: %d\n", all, open,
         CPU_COUNT(&cores));
}

static void print_surroundings(void) {
  for (char** variable = environ; *variable != NULL; ++variable) printf("%s\n", *variable);
  printf("files that an exec keeps:");
  for (int file = 0; file < 1024; ++file) {
    if (fcntl(file, F_GETFD) == 0) printf(" %d", file);
  }
  printf("\nlimits:");
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    struct rlimit limit;
    getrlimit(resource, &limit);
    printf(" %lld", (long long)limit.rlim_cur);
  }
  char folder[4096];
  siginfo_t child;
  const mode_t mask = umask(0);
  umask(mask);
  printf("\numask %o, locale %s, folder %s, children %d\n", mask, setlocale(LC_ALL, NULL),
         getcwd(folder, sizeof folder), waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0);
}

void print_state(void) {
  print_floating_point();
  print_signals();
  print_threads();
  print_surroundings();
  (void)fflush(stdout);
}
