/* Runs a script, closes the VM, works on for a while, and leaves with no exit handler run. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: closing_host SCRIPT\n", stderr);
    return 2;
  }
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  if (luaL_dofile(L, argv[1])) {
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    return 1;
  }
  lua_close(L);

  /* A timer left running would now look into an unmapped VM. */
  clock_t deadline = clock() + CLOCKS_PER_SEC / 10;
  while (clock() < deadline) {
  }
  _exit(0);
}
