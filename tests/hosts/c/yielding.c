/* A Tarantool module that yields and then works, before the VM learns which fiber is back. */
#include <lauxlib.h>
#include <time.h>

extern void fiber_sleep(double seconds);

static double thread_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

/* yield_then_work(seconds, bytes) returns the CPU time that it took. */
static int yield_then_work(lua_State *L) {
  double seconds = luaL_checknumber(L, 1);
  size_t bytes = luaL_checkinteger(L, 2);
  fiber_sleep(0);

  double started = thread_seconds();
  while (thread_seconds() < started + seconds) {
    for (volatile int i = 0; i < 10000; i++) {
    }
  }
  lua_newuserdata(L, bytes);
  lua_pushnumber(L, thread_seconds() - started);
  return 1;
}

int luaopen_yielding(lua_State *L) {
  lua_pushcfunction(L, yield_then_work);
  return 1;
}
