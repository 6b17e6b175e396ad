/* Loads LuaJIT while it is within the list of variables, as another thread's `getenv` could be. */
#include "signals.h"

#include <dlfcn.h>

int main(void) {
  setenv("FIRST", "1", 1);
  /* With its neighbours taken, the list cannot grow in place. */
  char **list = environ, *first = list[0];
  size_t count = 0;
  while (list[count]) count++;
  for (char name[] = "A"; count % 2 == 1 || name[0] == 'A'; name[0]++, count++) setenv(name, "", 1);
  list = environ;
  for (int i = 0; i < 1000; i++) {
    if (!strdup("a neighbour")) return 1;
  }
  if (!dlopen("libluajit-5.1.so.2", RTLD_NOW)) return 1;
  SHOW(list[0] == first && !list[count]);
  SHOW(getenv("FIRST") && getenv("LJPROF_ANCESTOR"));
  return 0;
}
