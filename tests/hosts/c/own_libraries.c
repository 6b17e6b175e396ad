/* Opens only the base library, and with WITH_JIT the compiler's, so the linker leaves out the rest. */
#include <lauxlib.h>
#include <lualib.h>

static void open_library(lua_State *L, lua_CFunction open) {
  lua_pushcfunction(L, open);
  lua_call(L, 0, 0);
}

int main(void) {
  lua_State *L = luaL_newstate();
  open_library(L, luaopen_base);
#ifdef WITH_JIT
  open_library(L, luaopen_jit);
#endif
  int failed = luaL_dostring(
      L, "local function spin() for i = 1, 1e6 do G = {tostring(i)} end end spin() print('done')");
  lua_close(L);
  return failed;
}
