/* What the small hosts share. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef SPIN_SECONDS
#define SPIN_SECONDS "0.05"
#endif

/* Spends that much CPU time in `spin`. */
#define SPIN                                                         \
  "local function spin() local stop = os.clock() + " SPIN_SECONDS " " \
  "repeat for i = 1, 1e5 do end until os.clock() > stop end spin()"

static inline lua_State *new_vm(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  return L;
}

static inline void run(lua_State *L, const char *source) {
  if (luaL_loadbuffer(L, source, strlen(source), "=host") || lua_pcall(L, 0, 0, 0)) {
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    exit(1);
  }
}
