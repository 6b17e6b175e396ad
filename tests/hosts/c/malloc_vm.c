/* A host whose VM takes its memory from malloc. It leaks 4 MiB of its own. */
#include "embedding.h"

static void *volatile leaked;

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
  (void)data, (void)old_size;
  if (size) return realloc(block, size);
  free(block);
  return NULL;
}

static int leak(lua_State *L) {
  leaked = malloc(4 << 20);
  return lua_gettop(L);
}

int main(void) {
  lua_State *L = lua_newstate(allocate, NULL);
  luaL_openlibs(L);
  lua_register(L, "leak", leak);
  run(L,
      "local function hoard() kept = {} for i = 1, 200000 do kept[i] = { i } end end "
      "hoard() leak()");
  return 0;
}
