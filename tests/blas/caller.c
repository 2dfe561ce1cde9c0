/* A C program on BLAS, linked with the drop-in library. Its argument names what it does. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WIDE
typedef int64_t integer;
#else
typedef int integer;
#endif

/* As C programs declare them: without the lengths of the strings. */
void dgemm_(const char*, const char*, const integer*, const integer*, const integer*, const double*,
            const double*, const integer*, const double*, const integer*, const double*, double*,
            const integer*);
void dgemmt_(const char*, const char*, const char*, const integer*, const integer*, const double*,
             const double*, const integer*, const double*, const integer*, const double*, double*,
             const integer*);
void dsyrk_64_(const char*, const char*, const int64_t*, const int64_t*, const double*,
               const double*, const int64_t*, const double*, double*, const int64_t*);
void cblas_dgemm(int, int, int, integer, integer, integer, double, const double*, integer,
                 const double*, integer, double, double*, integer);
void cblas_dsyrk_64(int, int, int, int64_t, int64_t, double, const double*, int64_t, double,
                    double*, int64_t);

enum { edge = 48, area = edge * edge, threads = 8 };
static const double one = 1;

static int passed_on = 0;
static int jumps = 0;
static jmp_buf after_error;

#ifdef OWN_HANDLERS
void xerbla_(const char* name, const int* position, size_t length) {
  printf("xerbla '%.*s' %d\n", (int)length, name, *position);
  if (jumps) longjmp(after_error, 1);
}

void cblas_xerbla(int position, const char* name, const char* format, ...) {
  /* MKL passes other arguments. */
  if (passed_on) {
    puts("cblas_xerbla");
  } else {
    printf("cblas_xerbla '%s' %d%s\n", name, position, format);
  }
}
#endif

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "wrong: %s\n", what);
  _exit(1);
}

static void multiply(void) {
  double a[area];
  double c[area];
  for (int i = 0; i < area; ++i) {
    a[i] = 2;
    c[i] = i;
  }
  cblas_dgemm(101, 111, 112, edge, edge, edge, 1, a, edge, a, edge, 1, c, edge);
  for (int i = 0; i < area; ++i) require(c[i] == 4 * edge + i, "a product");
}

static void* multiply_often(void* barrier) {
  pthread_barrier_wait(barrier);
  for (int i = 0; i < 10; ++i) multiply();
  return NULL;
}

static void race(void) {
  pthread_barrier_t barrier;
  pthread_t thread[threads];
  pthread_barrier_init(&barrier, NULL, threads);
  for (int i = 0; i < threads; ++i) pthread_create(&thread[i], NULL, multiply_often, &barrier);
  for (int i = 0; i < threads; ++i) pthread_join(thread[i], NULL);
}

static void multiply_in_child(void) {
  int status = 1;
  const pid_t child = fork();
  if (child == 0) {
    multiply();
    exit(0);
  }
  require(waitpid(child, &status, 0) == child && status == 0, "the child's status");
}

static void fork_between(void) {
  multiply();
  multiply_in_child();
  multiply();
}

static void* multiply_for_ever(void* unused) {
  while (unused == NULL) multiply();
  return NULL;
}

/* The forks meet the other thread inside the engine. */
static void fork_while_busy(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, multiply_for_ever, NULL);
  multiply();
  for (int i = 0; i < 20; ++i) multiply_in_child();
}

static void multiply_last(void) {
  multiply();
  puts("multiplied at exit");
}

static void exit_while_busy(void) {
  pthread_t thread;
  atexit(multiply_last);
  pthread_create(&thread, NULL, multiply_for_ever, NULL);
  multiply();
  multiply();
}

/* Of routines that neither Debian's OpenBLAS nor its reference BLAS has. */
static void wrong_arguments(void) {
  const integer two = 2;
  const integer three = 3;
  const int64_t wide_two = 2;
  const int64_t negative = -4294967296; /* 0 to whoever reads only 32 bits */
  const double a[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
  double c[9] = {0};
  dgemmt_("L", "N", "N", &three, &two, &one, a, &three, a, &two, &one, c, &two);
  dsyrk_64_("L", "N", &wide_two, &negative, &one, a, &wide_two, &one, c, &wide_two);
  cblas_dsyrk_64(101, 122, 111, 2, 3, 1, a, 2, 1, c, 2);
  for (int i = 0; i < 9; ++i) require(c[i] == 0, "C after a wrong argument");
}

/* The standard refuses them all. Some libraries take some, and some end the process. */
static void doubtful_arguments(void) {
  const integer zero = 0;
  const integer two = 2;
  const double three = 3;
  const double a[6] = {1, 2, 3, 4, 5, 6};
  double c[4] = {1, 1, 1, 1};
  passed_on = 1;
  for (int turn = 0; turn < 5; ++turn) {
    if (turn == 0) dgemm_("N", "X", &two, &two, &two, &one, a, &two, a, &two, &one, c, &two);
    if (turn == 1) dgemm_("T", "N", &two, &two, &zero, &one, a, &zero, a, &zero, &three, c, &two);
    if (turn == 2) dgemm_("R", "N", &two, &two, &two, &one, a, &two, a, &two, &one, c, &two);
    if (turn == 3) cblas_dgemm(101, 111, 111, 2, 2, 0, 1, a, 0, a, 2, 2, c, 2);
    if (turn == 4) cblas_dgemm(101, 111, 111, 2, 2, 3, 1, a, 2, a, 2, 1, c, 2);
    printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  }
}

/* As R's and Octave's handlers do. */
static void jump_from_the_handler(void) {
  jumps = 1;
  if (setjmp(after_error) == 0) doubtful_arguments();
  multiply();
}

/* No standard allows it, but programs do it, and a BLAS that packs its operands gets it right. */
static void overlap(void) {
  const integer size = 1;
  double a = 3;
  const double b = 5;
  dgemm_("N", "N", &size, &size, &size, &one, &a, &size, &b, &size, &one, &a, &size);
  printf("%g\n", a);
}

static void triangle(void) {
  const integer two = 2;
  const double a[4] = {1, 2, 3, 4};
  double c[4] = {0};
  dgemmt_("L", "N", "N", &two, &two, &one, a, &two, a, &two, &one, c, &two);
  multiply();
  printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {{"multiply", multiply},
               {"race", race},
               {"fork", fork_between},
               {"fork-while-busy", fork_while_busy},
               {"exit-while-busy", exit_while_busy},
               {"wrong-arguments", wrong_arguments},
               {"doubtful-arguments", doubtful_arguments},
               {"jump", jump_from_the_handler},
               {"overlap", overlap},
               {"triangle", triangle}};
  for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof cases[0]; ++i) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    cases[i].run();
    return 0;
  }
  return 2;
}
