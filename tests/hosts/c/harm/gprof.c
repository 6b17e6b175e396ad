/* For building with -pg: it runs Lua with that profiler on, off and on again. */
#include "signals.h"

void moncontrol(int is_on);

int main(void) {
  lua_State *L = new_vm();
  run(L, SPIN);
  moncontrol(0);
  burn(20);
  moncontrol(1);
  run(L, "local function resumed() " SPIN " end resumed()");
  return 0;
}
