/* A Lua module with one function that leaks from malloc, and one that does not. */
#include <lauxlib.h>
#include <stdlib.h>

static void *volatile block;

static int leak(lua_State *L) {
  block = malloc((size_t)luaL_checkinteger(L, 1));
  return 1;
}

static int borrow(lua_State *L) {
  block = malloc((size_t)luaL_checkinteger(L, 1));
  free(block);
  return 1;
}

int luaopen_leaky(lua_State *L) {
  static const luaL_Reg functions[] = {{"leak", leak}, {"borrow", borrow}, {NULL, NULL}};
  lua_newtable(L);
  luaL_register(L, NULL, functions);
  return 1;
}
