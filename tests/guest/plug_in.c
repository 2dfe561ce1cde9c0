/* A plug-in on whichever BLAS it is linked with, whose integers are INTEGER. Each function returns
 * 1 if its result is right. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef INTEGER integer;

void dgemm_(const char*, const char*, const integer*, const integer*, const integer*, const double*,
            const double*, const integer*, const double*, const integer*, const double*, double*,
            const integer*, size_t, size_t);
void dgesv_(const integer*, const integer*, double*, const integer*, integer*, double*,
            const integer*, integer*);
void dgetrf_(const integer*, const integer*, double*, const integer*, integer*, integer*);

enum { guard = -77 };

int multiply(int order) {
  const integer n = order;
  const double one = 1;
  double* a = calloc(2 * (size_t)(n * n), sizeof *a);
  for (integer i = 0; i < n * n; ++i) a[i] = 1;
  dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, a + n * n, &n, 1, 1);
  int right = 1;
  for (integer i = 0; i < n * n; ++i) right &= a[n * n + i] == (double)n;
  free(a);
  return right;
}

/* A is the identity with its rows reversed. Every integer has a guard behind it. */
int solve(int order) {
  const integer n[2] = {order, guard};
  const integer sides[2] = {1, guard};
  integer info[2] = {guard, guard};
  integer* pivots = calloc(2 * (size_t)order, sizeof *pivots);
  double* a = calloc((size_t)order * (size_t)(order + 1), sizeof *a);
  double* x = a + order * order;
  for (int i = 0; i < order; ++i) {
    a[i * order + order - 1 - i] = 1;
    x[i] = i;
    pivots[i] = pivots[order + i] = guard;
  }
  dgesv_(n, sides, a, n, pivots, x, n, info);
  int right = info[0] == 0 && info[1] == guard;
  for (int i = 0; i < order; ++i) {
    right &= x[i] == order - 1 - i && pivots[order + i] == guard;
    right &= pivots[i] == (2 * i < order ? order - i : i + 1);
  }
  free(a);
  free(pivots);
  return right;
}

/* Compiled to a jump, so that the return address is its caller's. */
void factor(const integer* n, double* a, integer* pivots, integer* info) {
  dgetrf_(n, n, a, n, pivots, info);
}
