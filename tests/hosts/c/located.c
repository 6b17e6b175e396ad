/* A module whose time is all on known lines, in an inlined function below two static ones. */
#include <lauxlib.h>

#ifndef ROUNDS
#define ROUNDS 1000000
#endif

static volatile unsigned sink;

__attribute__((always_inline)) static inline void stir(void) {
  for (unsigned i = 0; i < ROUNDS; i++) sink += i;
}

__attribute__((noinline)) static void grind(void) {
  stir();
}

static int work(lua_State *L) {
  grind();
  lua_pushinteger(L, sink);
  return 1;
}

int luaopen_located(lua_State *L) {
  lua_pushcfunction(L, work);
  return 1;
}
