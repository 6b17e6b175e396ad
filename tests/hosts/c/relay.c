/* A module whose function reaches lua_call through two more, and works on the way. */
#include <lauxlib.h>

static volatile unsigned sink;

__attribute__((noinline)) static void relay_inner(lua_State *L) {
  volatile char scratch[300];
  for (unsigned i = 0; i < 20000; i++) {
    scratch[i % sizeof scratch] = i;
  }
  lua_newuserdata(L, 50000);
  lua_pop(L, 1);
  lua_call(L, 0, 0);
  sink += scratch[0];
}

__attribute__((noinline)) static void relay_outer(lua_State *L) {
  relay_inner(L);
  sink++;
}

static int relay(lua_State *L) {
  relay_outer(L);
  return 0;
}

int luaopen_relay(lua_State *L) {
  lua_pushcfunction(L, relay);
  return 1;
}
