/* Products for the C programs of these tests. tests/support/guests.py has the same for Python. */
#ifndef TESSERA_TESTS_GUEST_H
#define TESSERA_TESTS_GUEST_H

#include <stddef.h>
#include <stdlib.h>

void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*,
            const float*, const int*, const float*, const int*, const float*, float*, const int*,
            size_t, size_t);
void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
            const double*, const int*, const double*, const int*, const double*, double*,
            const int*, size_t, size_t);

/* Squares an n by n matrix of ones, and aborts unless that is right. From n = 129 on, a posing GPU
   takes it once the process has started. */
static inline void guest_product(int n) {
  const size_t count = (size_t)n * (size_t)n;
  const double one = 1;
  const double zero = 0;
  double* a = calloc(2 * count, sizeof *a);
  if (a == NULL) abort();
  for (size_t i = 0; i < count; ++i) a[i] = 1;
  dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, a + count, &n, 1, 1);
  for (size_t i = 0; i < count; ++i) {
    if (a[count + i] != n) abort();
  }
  free(a);
}

/* Just under the 10 GFLOP after which Tessera looks for devices; a product of 256 passes them. */
static inline void guest_nearly_start(void) {
  const int n = 1709;
  const size_t count = (size_t)n * (size_t)n;
  const float one = 1;
  const float zero = 0;
  float* a = calloc(2 * count, sizeof *a);
  if (a == NULL) abort();
  sgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, a + count, &n, 1, 1);
  free(a);
}

/* The cheapest way to have Tessera look for devices, and offload one dgemm if it finds a GPU. */
static inline void guest_start(void) {
  guest_nearly_start();
  guest_product(256);
}

#endif
