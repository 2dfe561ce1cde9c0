/* Usage: ordinary HABIT   A program with one of the habits below, which prints its results and its
   state. Every result is exact, or a single rounded product, so no order of summation shows. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest.h"
#include "state.h"

void dgesv_(const int*, const int*, double*, const int*, int*, double*, const int*, int*);
void dpotrf_(const char*, const int*, double*, const int*, int*, size_t);
void dgemv_(const char*, const int*, const int*, const double*, const double*, const int*,
            const double*, const int*, const double*, double*, const int*, size_t);
void openblas_set_num_threads(int);
int openblas_get_num_threads(void);

enum { N = 256 };
static const int n = N;
static double a[N * N], b[N * N], c[N * N];
static volatile sig_atomic_t handled[NSIG];

static void report(void) {
  printf("threads of the BLAS: %d\n", openblas_get_num_threads());
  print_state();
}

/* The pause lets the totals be saved, for a program that will not exit. */
static void start(void) {
  guest_start();
  usleep(120000);
  guest_product(N);
  report();
}

static void print_matrix(const double* matrix) {
  unsigned long long hash = 0;
  const size_t bytes = sizeof c;
  for (size_t i = 0; i < bytes; ++i) hash = hash * 31 + ((const unsigned char*)matrix)[i];
  printf("%a ... %llx\n", matrix[0], hash);
}

static void fill(double* matrix, double diagonal, double others) {
  for (int i = 0; i < N * N; ++i) matrix[i] = i % (N + 1) == 0 ? diagonal : others;
}

/* Every element of the result is x times y. */
static void multiply(double x, double y) {
  const double one = 1;
  const double zero = 0;
  fill(a, x, 0);
  fill(b, y, y);
  dgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n, 1, 1);
  print_matrix(c);
}

static void solves(void) {
  int pivots[N];
  int info = 0;
  start();
  for (int singular = 0; singular < 2; ++singular) {
    fill(a, 4, 0);
    fill(b, 2, 1);
    a[(size_t)200 * (N + 1)] = singular ? 0 : 4;
    memcpy(c, a, sizeof c);
    dgesv_(&n, &n, a, &n, pivots, b, &n, &info);
    printf("info %d, pivot %d\n", info, pivots[N - 1]);
    print_matrix(b);
    dpotrf_("L", &n, c, &n, &info, 1);
    printf("info %d, %g\n", info, c[0]);
  }
}

static void passes_wrong_arguments(void) {
  const int too_small = N - 1;
  int info = 0;
  start();
  dgemm_("N", "N", &n, &n, &n, a, a, &too_small, b, &n, a, c, &n, 1, 1);
  dpotrf_("?", &n, c, &n, &info, 1);
  printf("info %d\n", info);
}

static void count(int number) { ++handled[number]; }

static void handles_signals(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  struct sigaction action = {.sa_handler = count, .sa_flags = SA_ONSTACK};
  sigaddset(&action.sa_mask, SIGUSR2);
  for (int number = 1; number < NSIG; ++number) sigaction(number, &action, NULL);
  pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
  start();
  for (int number = 1; number < NSIG; ++number) {
    if (number != SIGKILL && number != SIGSTOP) (void)raise(number);
    printf("%d ", handled[number]);
  }
}

static void ignores_signals(void) {
  for (int number = 1; number < NSIG; ++number) (void)signal(number, SIG_IGN);
  start();
}

/* As under a sampling profiler, every wait is interrupted. */
static void has_a_fast_timer(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  guest_start();
  multiply(3, 5);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

/* OpenBLAS's own threads do not follow the caller's mode or raise its flags. */
static void rounds_upward_later(void) {
  openblas_set_num_threads(1);
  start();
  (void)fesetround(FE_UPWARD);
  multiply(1 + 0x1p-30, 1 + 0x1p-30);
}

static void rounds_upward_at_first(void) {
  openblas_set_num_threads(1);
  (void)fesetround(FE_UPWARD);
  guest_start();
  report();
  (void)fesetround(FE_TONEAREST);
  multiply(1 + 0x1p-30, 1 + 0x1p-30);
  multiply(1e-310, 1e300);
}

static void overflows(void) {
  openblas_set_num_threads(1);
  start();
  multiply(1e200, 1e200);
}

static void traps(void) {
  openblas_set_num_threads(1);
  start();
  feenableexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
  multiply(3, 5);
  report();
  multiply(1e200, 1e200);
}

static void* work(void* unused) {
  guest_start();
  return unused;
}

static void has_threads_with_small_stacks(void) {
  pthread_t threads[2];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, (size_t)128 << 10);
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], &small, work, NULL);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  multiply(3, 5);
}

static void forks(void) {
  start();
  for (int i = 0; i < 2; ++i) {
    int status = 0;
    (void)fflush(stdout);
    if (fork() == 0) {
      multiply(i, 5);
      exit(10 + i);
    }
    while (wait(&status) > 0) printf("status %d\n", status);
  }
  multiply(3, 5);
  /* OpenBLAS ends its threads at a fork, and starts them again for the next large call it gets. */
  const int step = 1;
  dgemv_("N", &n, &n, a, b, &n, a, &step, a, c, &step, 1);
}

static void execs(void) {
  start();
  execl("/proc/self/exe", "ordinary", "reports", (char*)NULL);
}

/* As a daemon does. Its new files then have the numbers that a library may remember. */
static void closes_all_files(void) {
  start();
  for (int file = 3; file < 1024; ++file) close(file);
  const int own = open("own", O_RDWR | O_CREAT | O_TRUNC, 0600);
  for (int i = 0; i < 20; ++i) printf("%d ", dup(own));
  multiply(3, 5);
  printf("%ld bytes\n", (long)lseek(own, 0, SEEK_END));
}

static void divides_by_zero(void) {
  volatile int zero = 0;
  start();
  printf("%d\n", 1234 / zero); /* NOLINT(clang-analyzer-core.DivideZero) */
}

static void aborts(void) {
  start();
  abort();
}

static void* leave(void* unused) {
  (void)unused;
  exit(7);
}

static void exits_from_a_thread(void) {
  pthread_t thread;
  start();
  pthread_create(&thread, NULL, leave, NULL);
  pthread_join(thread, NULL);
}

static void last_words(void) { multiply(3, 5); }

static void multiplies_at_exit(void) {
  (void)atexit(last_words);
  start();
}

/* OpenBLAS's own threads would keep the process alive, and it ends them at a fork. */
static void ends_its_main_thread(void) {
  start();
  if (fork() == 0) _exit(0);
  pthread_exit(NULL);
}

#define HABIT(name) {#name, name}
static const struct {
  const char* name;
  void (*run)(void);
} habits[] = {HABIT(solves),
              HABIT(passes_wrong_arguments),
              HABIT(handles_signals),
              HABIT(ignores_signals),
              HABIT(has_a_fast_timer),
              HABIT(rounds_upward_later),
              HABIT(rounds_upward_at_first),
              HABIT(overflows),
              HABIT(traps),
              HABIT(has_threads_with_small_stacks),
              HABIT(forks),
              HABIT(execs),
              HABIT(closes_all_files),
              HABIT(divides_by_zero),
              HABIT(aborts),
              HABIT(exits_from_a_thread),
              HABIT(multiplies_at_exit),
              HABIT(ends_its_main_thread)};

int main(int argc, char** argv) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  for (size_t i = 0; argc > 1 && i < sizeof habits / sizeof *habits; ++i) {
    if (strcmp(argv[1], habits[i].name) == 0) habits[i].run();
  }
  report();
  return 0;
}
