/* Two threads share one VM under a lock. One works in a C function without the lock, while the
 * other loads code and compiles traces. */
#include <pthread.h>

#include "../embedding.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int is_unlocked, is_done;

static int work_unlocked(lua_State *L) {
  (void)L;
  pthread_mutex_unlock(&lock);
  is_unlocked = 1;
  while (!is_done) continue;
  pthread_mutex_lock(&lock);
  return 0;
}

static void *wait_in_c(void *L) {
  pthread_mutex_lock(&lock);
  run(L, "local function waiter() work_unlocked() end local t = {waiter} t[1]()");
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(void) {
  lua_State *L = new_vm(), *first = lua_newthread(L), *second = lua_newthread(L);
  lua_register(L, "work_unlocked", work_unlocked);
  pthread_t thread;
  pthread_create(&thread, NULL, wait_in_c, first);
  while (!is_unlocked) continue;
  pthread_mutex_lock(&lock);
  run(second,
      "local source = ('function f() end '):rep(500) .. 'for i = 1, 200 do end'"
      "local kept, stop = {}, os.clock() + 1.5 "
      "repeat local f = loadstring(source) f() kept[math.random(100)] = f until os.clock() > stop");
  pthread_mutex_unlock(&lock);
  is_done = 1;
  pthread_join(thread, NULL);
  lua_close(L);
  return 0;
}
