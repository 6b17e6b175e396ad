/* A library for a host to load. Its threads keep starting short-lived threads that run Lua, in
   VMs of their own and in VMs that one thread opens and another closes. It uses the host's LuaJIT. */
#include <pthread.h>
#include <stdatomic.h>

#include "embedding.h"

enum { DRIVERS = 2, LEAST_ROUNDS = 3, RIGHT_SUM = 2000 * 2001 / 2 };

#define WORK                                                                 \
  "local t, sum = {}, 0 for i = 1, 2000 do t[i] = { i } end "                \
  "coroutine.wrap(function() for i = 1, #t do sum = sum + t[i][1] end end)() " \
  "result = sum"

static pthread_t drivers[DRIVERS];
static atomic_int is_ending, wrong_sums;

static void *work(void *L) {
  run(L, WORK);
  lua_getfield(L, LUA_GLOBALSINDEX, "result");
  wrong_sums += lua_tointeger(L, -1) != RIGHT_SUM;
  lua_settop(L, 0);
  return L;
}

static void *open_and_work(void *unused) {
  (void)unused;
  return work(new_vm());
}

static void *work_and_close(void *L) {
  lua_close(work(L ? L : new_vm()));
  return NULL;
}

static void *on_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  void *result;
  if (pthread_create(&thread, NULL, body, argument) || pthread_join(thread, &result)) abort();
  return result;
}

static void *drive(void *unused) {
  for (int round = 0; round < LEAST_ROUNDS || !is_ending; round++) {
    on_thread(work_and_close, NULL);
    on_thread(work_and_close, work(on_thread(open_and_work, NULL)));
  }
  return unused;
}

void churn_begin(void) {
  is_ending = 0;
  for (int i = 0; i < DRIVERS; i++) {
    if (pthread_create(&drivers[i], NULL, drive, NULL)) abort();
  }
}

/* Gives the number of wrong results so far. */
int churn_end(void) {
  is_ending = 1;
  for (int i = 0; i < DRIVERS; i++) pthread_join(drivers[i], NULL);
  return wrong_sums;
}
