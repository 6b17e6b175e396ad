/* Exports what a stripped Tarantool does, and so not its switch of fibers. */
#include "embedding.h"

void box_txn_begin(void) {}
void box_insert(void) {}
void fiber_self(void) {}
void fiber_sleep(void) {}

int main(void) {
  lua_State *L = new_vm();
  run(L, "os.execute('sleep 0.5')");
  lua_close(L);
  return 0;
}
