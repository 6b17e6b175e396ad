/* Makes a VM with another's allocator, and goes on with it after that other has made way for a
   third, whose allocator is different. */
#include "embedding.h"

#define TABLES(name) "jit.off() local function " name "() for _ = 1, 1000 do T = {} end end " name "()"

static void *plain(void *unused, void *block, size_t old_size, size_t new_size) {
  (void)unused, (void)old_size;
  if (new_size) return realloc(block, new_size);
  free(block);
  return NULL;
}

int main(void) {
  lua_State *lender = lua_newstate(plain, NULL);
  luaL_openlibs(lender);
  void *data;
  lua_Alloc lent = lua_getallocf(lender, &data);
  lua_State *borrower = lua_newstate(lent, data);
  lua_close(lender);
  lua_State *third = new_vm();
  luaL_openlibs(borrower);
  run(borrower, TABLES("borrowing"));
  run(third, TABLES("third"));
  lua_close(third);
  lua_close(borrower);
  return 0;
}
