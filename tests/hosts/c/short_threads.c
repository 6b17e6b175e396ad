/* One thread after another spends so many microseconds of CPU time in `first`, and as many in
 * `second`. It prints the seconds that they took in all.
 * usage: short_threads THREADS MICROSECONDS */
#include <pthread.h>
#include <time.h>

#include "embedding.h"

static double half, total;

static double seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void call(lua_State *L, const char *name, double steps) {
  lua_getglobal(L, name);
  lua_pushnumber(L, steps);
  lua_call(L, 1, 0);
}

static void *serve(void *L) {
  call(L, "first", 1);
  double started = seconds();
  call(L, "first", half);
  call(L, "second", half);
  total += seconds() - started;
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  lua_State *L = new_vm();
  run(L,
      "function first(n) local x = 0 for i = 1, n do x = x * 0.5 + i end X = x end\n"
      "function second(n) local x = 0 for i = 1, n do x = x * 0.5 + i end X = x end\n"
      "function calibrate(n) local x = 0 for i = 1, n do x = x * 0.5 + i end X = x end");
  double started = seconds();
  call(L, "calibrate", 2e7);
  half = 2e7 / (seconds() - started) * atoi(argv[2]) / 1e6;
  for (int i = 0; i < atoi(argv[1]); i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, L)) return 1;
    pthread_join(thread, NULL);
  }
  lua_close(L);
  printf("%f\n", total);
  return 0;
}
