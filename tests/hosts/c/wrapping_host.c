/* Wraps the VM's allocator to count its calls, as a host with a memory limit does.
   usage: wrapping_host before|after keep|unwrap [forever], where `before` is before
   luaL_openlibs. */
#include <unistd.h>

#include "embedding.h"

#define TABLES                                                                         \
  "jit.off() local function tables() local t = { 0 } for i = 1, 1000 do t[1] = {} end " \
  "end tables()"

static lua_Alloc wrapped;
static void *wrapped_data;
static long allocations;

static void *counting(void *count, void *block, size_t old_size, size_t new_size) {
  *(long *)count += !block && new_size;
  return wrapped(wrapped_data, block, old_size, new_size);
}

static void wrap(lua_State *L) {
  wrapped = lua_getallocf(L, &wrapped_data);
  lua_setallocf(L, counting, &allocations);
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  int is_before = !strcmp(argv[1], "before");
  lua_State *L = luaL_newstate();
  if (is_before) wrap(L);
  luaL_openlibs(L);
  if (!is_before) wrap(L);

  allocations = 0;
  run(L, TABLES);
  void *data;
  lua_getallocf(L, &data);
  printf("%ld %d\n", allocations, data == &allocations);
  if (!strcmp(argv[2], "unwrap")) lua_setallocf(L, wrapped, wrapped_data);
  run(L, TABLES);
  while (argv[3]) {
    run(L, "kept = { kept, ('x'):rep(1e4 + math.random(1e4)) }");
    usleep(10000);
  }
  lua_close(L);
  return 0;
}
