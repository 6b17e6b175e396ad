/* Allocates in one VM, and leaks nothing. */
#include "../embedding.h"

int main(void) {
  lua_State *L = new_vm();
  run(L, "for i = 1, 2e6 do G = {i} end");
  lua_close(L);
  return 0;
}
