/* In front of OpenBLAS. That one hangs now and then if its fork handler meets a call; this one
 * always ends the process. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

static int calls;

int calls_under_way(void) { return __atomic_load_n(&calls, __ATOMIC_SEQ_CST); }

static void before_fork(void) {
  if (calls_under_way() > 0) _exit(70);
}

__attribute__((constructor)) static void load(void) { pthread_atfork(before_fork, NULL, NULL); }

void dgemm_(void* trans_a, void* trans_b, void* m, void* n, void* k, void* alpha, void* a,
            void* lda, void* b, void* ldb, void* beta, void* c, void* ldc) {
  __atomic_add_fetch(&calls, 1, __ATOMIC_SEQ_CST);
  usleep(50000);
  ((__typeof__(&dgemm_))dlsym(RTLD_NEXT, "dgemm_"))(trans_a, trans_b, m, n, k, alpha, a, lda, b,
                                                    ldb, beta, c, ldc);
  __atomic_sub_fetch(&calls, 1, __ATOMIC_SEQ_CST);
}
