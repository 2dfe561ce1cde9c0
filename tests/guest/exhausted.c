/* Updates matrices in place when the heap has nothing left, on the first thread and on another that
   has made no call before. The system's BLAS needs no more memory than it has by then. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>

#include "guest.h"

void dtrsm_(const char*, const char*, const char*, const char*, const int*, const int*,
            const double*, const double*, const int*, double*, const int*, size_t, size_t, size_t,
            size_t);

enum { edge = 200, area = edge * edge };
static double lower[area], x[area];
static pthread_barrier_t turn;
static int wrong;

static void update(void) {
  const int n = edge;
  const double one = 1, two = 2;
  for (int at = 0; at < area; ++at) {
    lower[at] = at % n >= at / n;
    x[at] = 1 + (at % n < at / n ? at % n : at / n);
  }
  /* X = L L' at first, then three times that, and then 3 L. */
  dgemm_("N", "T", &n, &n, &n, &one, lower, &n, lower, &n, &two, x, &n, 1, 1);
  dtrsm_("R", "L", "T", "N", &n, &n, &one, lower, &n, x, &n, 1, 1, 1, 1);
  for (int at = 0; at < area; ++at) wrong += x[at] != 3 * lower[at];
}

/* Takes all that this thread can get, and updates. */
static void update_with_nothing(void) {
  void** taken = NULL;
  for (size_t size = 1 << 20; size >= sizeof *taken; size -= size > 1024 ? size / 2 : 8) {
    for (void** block = NULL; (block = malloc(size)) != NULL; taken = block) *block = taken;
  }
  update();
  while (taken != NULL) {
    void** next = *taken;
    free(taken);
    taken = next;
  }
}

static void* update_later(void* unused) {
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  update_with_nothing();
  return unused;
}

int main(void) {
  guest_start();
  update();
  pthread_t other;
  pthread_barrier_init(&turn, NULL, 2);
  if (pthread_create(&other, NULL, update_later, NULL) != 0) return 2;
  pthread_barrier_wait(&turn);

  struct rlimit usual;
  getrlimit(RLIMIT_AS, &usual);
  const struct rlimit no_more = {1, usual.rlim_max};
  if (setrlimit(RLIMIT_AS, &no_more) != 0) return 2;
  update_with_nothing();
  pthread_barrier_wait(&turn);
  pthread_join(other, NULL);
  setrlimit(RLIMIT_AS, &usual);

  update();
  printf("%d wrong\n", wrong);
  return 0;
}
