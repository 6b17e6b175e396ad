/* A module to be stripped, whose functions Lua reaches in every usual way. */
#include <lauxlib.h>

static volatile unsigned sink;

/* Allocates 100,000 bytes for each unit of `size`. */
__attribute__((noinline)) static void work(lua_State *L, int size) {
  for (unsigned i = 0; i < 300000; i++) {
    sink += i;
  }
  lua_createtable(L, size * 12500, 0);
  lua_pop(L, 1);
}

#define BINDING(name, size)                                                                        \
  static int name(lua_State *L) {                                                                  \
    work(L, size);                                                                                 \
    return 0;                                                                                      \
  }

BINDING(decode, 1)
BINDING(at, 2)
BINDING(draw, 3)
BINDING(receive, 4)
BINDING(hidden, 5)
BINDING(one_twin, 8)
BINDING(other_twin, 9)
/* As in generated bindings: one C function behind many of Lua's. */
BINDING(dispatch, lua_tointeger(L, lua_upvalueindex(1)))

static void set(lua_State *L, const char *key, lua_CFunction function) {
  lua_pushcfunction(L, function);
  lua_setfield(L, -2, key);
}

/* Gives the metatable on top of the stack a method, and leaves an object of it in its place. */
static void make_object(lua_State *L, const char *key, lua_CFunction method) {
  lua_newtable(L);
  set(L, key, method);
  lua_setfield(L, -2, "__index");
  lua_newuserdata(L, 1);
  lua_insert(L, -2);
  lua_setmetatable(L, -2);
}

static int unlisted(lua_State *L) {
  luaL_newmetatable(L, "Image");
  make_object(L, "draw", draw);
  lua_newtable(L);
  make_object(L, "receive", receive);
  lua_pushcfunction(L, hidden);
  lua_pushcfunction(L, one_twin);
  lua_pushcfunction(L, other_twin);
  return 5;
}

int luaopen_bindings(lua_State *L) {
  lua_newtable(L);
  lua_newtable(L);
  set(L, "at", at);
  lua_setfield(L, -2, "timer");
  lua_setglobal(L, "engine");

  lua_newtable(L);
  set(L, "decode", decode);
  set(L, "unlisted", unlisted);
  for (int size = 6; size <= 7; size++) {
    lua_pushinteger(L, size);
    lua_pushcclosure(L, dispatch, 1);
    lua_setfield(L, -2, size == 6 ? "left" : "right");
  }
  return 1;
}
