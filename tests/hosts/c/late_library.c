/* A module that is one function, which allocates. */
#include <lua.h>

static int make_late_table(lua_State *L) {
  lua_newtable(L);
  return 1;
}

int luaopen_late_library(lua_State *L) {
  lua_pushcfunction(L, make_late_table);
  return 1;
}
