/* What the hosts that use signals share. Each prints the same with ljprof as without. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "../embedding.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define SHOW(value) printf("%s: %ld\n", #value, (long)(value))

/* Spends some of this thread's CPU time outside Lua. */
static inline void burn(long milliseconds) {
  struct timespec start, now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  do {
    for (volatile int i = 0; i < 20000; i++) {
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec <
           milliseconds * 1000000);
}

static inline sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

static inline int is_blocked(int number) {
  sigset_t set;
  pthread_sigmask(SIG_BLOCK, NULL, &set);
  return sigismember(&set, number);
}

static inline int is_pending(int number) {
  sigset_t set;
  sigpending(&set);
  return sigismember(&set, number);
}
