/* Usage: process_life forks first|start    Forks while another thread makes that call.
 *        process_life ends WAY [busy]      Starts, and ends so, perhaps beside a thread at work. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest.h"

static int has_ended;

static void* make_first_call(void* starts) {
  guest_product(starts != NULL ? 256 : 200);
  __atomic_store_n(&has_ended, 1, __ATOMIC_SEQ_CST);
  return NULL;
}

/* It needs the dynamic linker too, as a worker that imports a module does. */
static void work(void) {
  alarm(60);
  guest_product(200);
  exit(dlopen("libresolv.so.2", RTLD_NOW) != NULL ? 0 : 1);
}

static int forks(int starts) {
  pthread_t thread;
  if (starts) guest_nearly_start();
  pthread_create(&thread, NULL, make_first_call, starts ? &thread : NULL);
  int workers = 0;
  for (; workers < 8 || (workers < 24 && !__atomic_load_n(&has_ended, __ATOMIC_SEQ_CST));
       ++workers) {
    if (fork() == 0) work();
    usleep(starts ? 2000U * (unsigned)workers : 200);
  }
  pthread_join(thread, NULL);
  for (int status = 0; wait(&status) > 0; --workers) {
    if (status != 0) printf("a worker ended with %#x\n", status);
  }
  return workers;
}

static void say_goodbye(void) { puts("handler"); }

static void* multiply_for_good(void* unused) {
  for (;;) guest_product(200);
  return unused;
}

static void* call_exit(void* unused) {
  exit(3);
  return unused;
}

static void exit_on_signal(int number) {
  (void)number;
  exit(3); /* NOLINT(bugprone-signal-handler): programs do. */
}

/* It must not be taken for a thread of Tessera's or of a driver's. */
static void* outlive_main(void* main_thread) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  pthread_join(*(pthread_t*)main_thread, NULL);
  usleep(1200000);
  guest_product(200);
  puts("worker");
  return NULL;
}

static int ends(const char* way, int is_busy) {
  static pthread_t main_thread;
  pthread_t thread;
  main_thread = pthread_self();
  if (atexit(say_goodbye) != 0) return 1;
  guest_start();
  if (is_busy) pthread_create(&thread, NULL, multiply_for_good, NULL);
  guest_product(200);
  if (strcmp(way, "_exit") == 0) _exit(3);
  if (strcmp(way, "abort") == 0) abort();
  if (strcmp(way, "signal") == 0) kill(getpid(), SIGTERM);
  if (strcmp(way, "exec") == 0) execlp("sh", "sh", "-c", "exit 3", (char*)NULL);
  if (strcmp(way, "exit in a thread") == 0 && pthread_create(&thread, NULL, call_exit, NULL) == 0)
    pthread_join(thread, NULL);
  if (strcmp(way, "exit in a handler") == 0) {
    const struct itimerval soon = {{0, 0}, {0, 20000}};
    signal(SIGALRM, exit_on_signal);
    setitimer(ITIMER_REAL, &soon, NULL);
    multiply_for_good(NULL);
  }
  if (strcmp(way, "last thread") == 0) pthread_create(&thread, NULL, outlive_main, &main_thread);
  if (strcmp(way, "return") != 0) pthread_exit(NULL);
  return 3;
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  return strcmp(argv[1], "forks") == 0 ? forks(strcmp(argv[2], "start") == 0)
                                       : ends(argv[2], argc > 3);
}
