/* Loads the library that its second argument names, by dlopen or dlmopen, and runs Lua in it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
  if (count < 3) return 2;
  void *library = strcmp(arguments[1], "dlmopen") ? dlopen(arguments[2], RTLD_NOW)
                                                  : dlmopen(LM_ID_NEWLM, arguments[2], RTLD_NOW);
  if (!library) return puts(dlerror());
  void *(*new_state)(void) = dlsym(library, "luaL_newstate");
  void (*open_libraries)(void *) = dlsym(library, "luaL_openlibs");
  int (*load)(void *, const char *) = dlsym(library, "luaL_loadstring");
  int (*call)(void *, int, int, int) = dlsym(library, "lua_pcall");
  void *L = new_state();
  open_libraries(L);
  return load(L, "local function spin() for i = 1, 1e6 do G = {tostring(i)} end end spin()") ||
         call(L, 0, 0, 0);
}
