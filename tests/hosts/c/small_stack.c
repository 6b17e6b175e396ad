/* A Tarantool module that calls a Lua function on a fiber with a stack of 16 KiB. */
#include <lauxlib.h>
#include <stdarg.h>
#include <stdbool.h>

extern void *fiber_attr_new(void);
extern int fiber_attr_setstacksize(void *attributes, size_t bytes);
extern void *fiber_new_ex(const char *name, void *attributes, int (*body)(va_list));
extern void fiber_set_joinable(void *fiber, bool joinable);
extern void fiber_start(void *fiber, ...);
extern int fiber_join(void *fiber);

static int body(va_list arguments) {
  lua_State *L = va_arg(arguments, lua_State *);
  *va_arg(arguments, int *) = lua_pcall(L, 0, 0, 0);
  return 0;
}

static int on_small_stack(lua_State *L) {
  lua_State *coroutine = lua_newthread(L);
  lua_pushvalue(L, 1);
  lua_xmove(L, coroutine, 1);
  void *attributes = fiber_attr_new();
  if (fiber_attr_setstacksize(attributes, 16 * 1024)) return luaL_error(L, "stack size refused");

  int status = 0;
  void *fiber = fiber_new_ex("small", attributes, body);
  fiber_set_joinable(fiber, true);
  fiber_start(fiber, coroutine, &status);
  fiber_join(fiber);
  return status ? luaL_error(L, "%s", lua_tostring(coroutine, -1)) : 0;
}

int luaopen_small_stack(lua_State *L) {
  lua_pushcfunction(L, on_small_stack);
  return 1;
}
