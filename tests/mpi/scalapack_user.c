/* A module that calls pdgemm on two ranks and knows nothing of Tessera. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void Cblacs_pinfo(int* rank, int* ranks);
void Cblacs_get(int context, int what, int* value);
void Cblacs_gridmap(int* context, int* ranks, int leading, int rows, int columns);
void Cigsum2d(int context, const char* scope, const char* topology, int m, int n, int* values,
              int leading, int row, int column);
void Cblacs_exit(int keep_mpi);
void pdgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,
             const double* alpha, const double* a, const int* ia, const int* ja, const int* desc_a,
             const double* b, const int* ib, const int* jb, const int* desc_b, const double* beta,
             double* c, const int* ic, const int* jc, const int* desc_c);

enum { N = 200, SHARE = N * N / 2 };

/* Prints an element of C = A B, where the columns of B that rank r has are all r + 1. Rank 1 makes
 * the mistake that `mode` names. */
void use_scalapack(const char* mode) {
  static double a[SHARE], b[SHARE], c[SHARE];
  int rank = 0, ranks = 0, context = 0;
  int backwards[] = {1, 0};
  Cblacs_pinfo(&rank, &ranks);
  Cblacs_get(-1, 0, &context);
  Cblacs_gridmap(&context, backwards, 1, 1, 2);
  for (int index = 0; index < SHARE; ++index) {
    a[index] = 1;
    b[index] = rank + 1;
  }

  const int n = N, first = 1;
  const int leading = rank == 1 && strcmp(mode, "leading") == 0 ? N - 1 : N;
  const int desc[] = {1, context, N, N, 10, 10, 0, 0, leading};
  const double one = rank == 1 && strcmp(mode, "rounding") == 0 ? 1 + 0x1p-52 : 1;
  const double beta = rank == 1 && strcmp(mode, "beta") == 0 ? 1 : 0;
  double* result = strcmp(mode, "overlap") == 0 ? b : c;
  pdgemm_("n", "N", &n, &n, &n, &one, a, &first, &first, desc, b, &first, &first, desc, &beta,
          result, &first, &first, desc);
  printf("%d: %g\n", rank, result[SHARE - 1]);
  Cblacs_exit(0);
}

/* Two panels and a bit, in each operand that may pass by. */
enum { LARGE = 600, LARGE_SHARE = LARGE * LARGE / 2 };

/* C = 2 op(A) op(B) + 3 C, all of ones. Returns the number of wrong elements. */
static int update(int context, const char* transposes) {
  static double ones[LARGE_SHARE], c[LARGE_SHARE];
  for (int index = 0; index < LARGE_SHARE; ++index) ones[index] = c[index] = 1;
  const int n = LARGE, first = 1;
  const int desc[] = {1, context, n, n, 10, 10, 0, 0, n};
  const double two = 2, three = 3;
  pdgemm_(transposes, transposes + 1, &n, &n, &n, &two, ones, &first, &first, desc, ones, &first,
          &first, desc, &three, c, &first, &first, desc);
  int wrong = 0;
  for (int index = 0; index < LARGE_SHARE; ++index) wrong += c[index] != 2 * n + 3;
  return wrong;
}

static int row_of_two(int* rank) {
  int ranks = 0, context = 0;
  int places[] = {0, 1};
  Cblacs_pinfo(rank, &ranks);
  Cblacs_get(-1, 0, &context);
  Cblacs_gridmap(&context, places, 1, 1, 2);
  return context;
}

void update_once(const char* transposes) {
  int rank = 0;
  const int wrong = update(row_of_two(&rank), transposes);
  printf("%d: %d wrong\n", rank, wrong);
  Cblacs_exit(0);
}

/* Under faults/starve.c, rank 1 is refused its first request of each kind, and then every
 * `stride`th: once alone, and once with all that follow. Prints the number of wrong elements. */
void starve_scalapack(const char* stride) {
  void (*starve)(int, long, long) = NULL;
  long (*relent)(void) = NULL;
  *(void**)&starve = dlsym(RTLD_DEFAULT, "starve");
  *(void**)&relent = dlsym(RTLD_DEFAULT, "relent");
  int rank = 0, wrong = 0;
  const int context = row_of_two(&rank);

  starve(1, 1, LONG_MAX);
  wrong += update(context, "NN");
  relent();
  const char* const forms[] = {"NN", "TN", "NT"};
  for (int form = 0; form < 3; ++form) {
    for (long first = 1 + form, most = first; first <= most; first += strtol(stride, NULL, 10)) {
      for (int lasting = 0; lasting < 2; ++lasting) {
        if (rank == 1) starve(0, first, lasting ? LONG_MAX : first);
        wrong += update(context, forms[form]);
        int requests = rank == 1 ? (int)relent() : 0;
        Cigsum2d(context, "All", " ", 1, 1, &requests, 1, -1, -1);
        if (requests >= first) most = first + strtol(stride, NULL, 10);
      }
    }
  }
  printf("%d: %d wrong\n", rank, wrong);
  Cblacs_exit(0);
}
