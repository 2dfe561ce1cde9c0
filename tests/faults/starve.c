/* Preloaded, it refuses Tessera's requests for memory or for threads, by their number. Those of
 * drivers, of the BLAS and of the program are granted, since those would end the process.
 * STARVE_MEMORY_FROM=N and STARVE_THREADS_FROM=N refuse all from the Nth on, and N,M those up to
 * the Mth. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own names. */
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum kind { memory, threads, nothing };
static atomic_int starved = nothing;
static atomic_long requests, first, last;
static _Thread_local __attribute__((tls_model("initial-exec"))) int looking;

/* Refuses the requests of that kind from number `from` to number `to`, counted from 1. */
EXPORTED void starve(int kind, long from, long to) {
  requests = 0;
  first = from;
  last = to;
  starved = kind;
}

/* Returns how many requests there have been. */
EXPORTED long relent(void) {
  starved = nothing;
  return requests;
}

enum owner { other, tessera, go_between };

static enum owner owner_of(void* address) {
  struct dl_find_object found;
  if (_dl_find_object(address, &found) != 0) return other;
  const char* name = found.dlfo_link_map->l_name;
  if (strstr(name, "/libtessera") != NULL) return tessera;
  return strstr(name, "/libstdc++") || strstr(name, "/libfmt") ? go_between : other;
}

static int refuses(enum kind kind, void* caller) {
  if (starved != (int)kind || looking) return 0;
  enum owner owner = owner_of(caller);
  if (owner == go_between) {
    void* frames[12];
    looking = 1;
    const int count = backtrace(frames, sizeof frames / sizeof *frames);
    looking = 0;
    int at = 0;
    while (at < count && frames[at] != caller) ++at;
    while (owner == go_between && ++at < count) owner = owner_of(frames[at]);
  }
  if (owner != tessera) return 0;
  const long number = ++requests;
  return number >= first && number <= last;
}

static void* no_memory(void) {
  errno = ENOMEM;
  return NULL;
}

EXPORTED void* malloc(size_t size) {
  return refuses(memory, __builtin_return_address(0)) ? no_memory() : __libc_malloc(size);
}

EXPORTED void* calloc(size_t nmemb, size_t size) {
  return refuses(memory, __builtin_return_address(0)) ? no_memory() : __libc_calloc(nmemb, size);
}

EXPORTED void* aligned_alloc(size_t alignment, size_t size) {
  return refuses(memory, __builtin_return_address(0)) ? no_memory()
                                                      : __libc_memalign(alignment, size);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                            void* (*body)(void*), void* argument) {
  int (*next)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*) = NULL;
  *(void**)&next = dlsym(RTLD_NEXT, "pthread_create");
  if (refuses(threads, __builtin_return_address(0))) return EAGAIN;
  return next(thread, attributes, body, argument);
}

__attribute__((constructor)) static void begin(void) {
  void* frame = NULL;
  backtrace(&frame, 1); /* The first loads a library. */
  const char* const names[] = {"STARVE_MEMORY_FROM", "STARVE_THREADS_FROM"};
  for (int kind = memory; kind < nothing; ++kind) {
    const char* from = getenv(names[kind]);
    if (from == NULL) continue;
    const char* comma = strchr(from, ',');
    starve(kind, strtol(from, NULL, 10), comma != NULL ? strtol(comma + 1, NULL, 10) : LONG_MAX);
  }
}
