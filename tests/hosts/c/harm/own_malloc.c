/* Runs Lua, and prints how many bytes the whole process has asked of its malloc. */
#include "../embedding.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static _Atomic size_t asked;

void *malloc(size_t size) {
  asked += size;
  return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
  asked += count * size;
  return __libc_calloc(count, size);
}

int main(void) {
  lua_State *L = new_vm();
  run(L, "for i = 1, 1e6 do G = {i} end " SPIN);
  lua_close(L);
  printf("%zu\n", asked);
  return 0;
}
