/* Changes its VM's chain of allocators while recordings start and stop.
   usage: chain_host VMS STEP..., where VMS other VMs are opened first. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "embedding.h"

#define FUNCTIONS                                                                      \
  "jit.off() ljprof = require('ljprof') "                                              \
  "function tables() local t = { 0 } for i = 1, 1000 do t[1] = {} end end "            \
  "function hog() return require('ffi').new('char[?]', 1001) end hog() "               \
  "function start(gap) assert(ljprof.start({ mode = 'mem', mem_interval = gap })) end"

/* What `hog` asks for: little, so that it is mostly the stub that passes the request on. */
enum { HOG_LEAST = 1001, HOG_MOST = 1040 };

static lua_State *L;
/* Where the VM points to its allocator, which is what an inlined lua_getallocf reads. */
static lua_Alloc volatile *pointer;
static lua_Alloc wrapped;
static enum { GRANT, REFUSE, THROW } answer;
static long seen_in_front, seen_behind;
static atomic_long rounds;
static atomic_int is_over;

static void *behind(void *data, void *block, size_t old_size, size_t new_size) {
  (void)data, (void)old_size;
  seen_behind++;
  if (new_size >= HOG_LEAST && new_size <= HOG_MOST && answer != GRANT) {
    if (answer == THROW) luaL_error(L, "thrown");
    return NULL;
  }
  if (new_size) return realloc(block, new_size);
  free(block);
  return NULL;
}

static void *in_front(void *data, void *block, size_t old_size, size_t new_size) {
  seen_in_front++;
  return wrapped(data, block, old_size, new_size);
}

static void wrap(lua_Alloc allocator) {
  wrapped = allocator;
  seen_in_front = seen_behind = 0;
  lua_setallocf(L, in_front, NULL);
}

static void unwrap(void) {
  if (*pointer != in_front || seen_in_front != seen_behind) exit(3);
  lua_setallocf(L, wrapped, NULL);
}

static void call(const char *name) {
  lua_getglobal(L, name);
  if (lua_pcall(L, 0, 0, 0)) puts(lua_tostring(L, -1));
  lua_settop(L, 0);
}

static void *keep_busy(void *unused) {
  for (; !is_over; rounds++) {
    if (rounds % 2) wrap(lua_getallocf(L, NULL));
    call("tables");
    if (rounds % 2) unwrap();
  }
  return unused;
}

/* Another VM starts and stops recordings, each of which spans a whole round of the busy one. */
static void race(void) {
  lua_State *other = new_vm();
  pthread_t thread;
  run(other, FUNCTIONS);
  pthread_create(&thread, NULL, keep_busy, NULL);
  for (int i = 0; i < 30; i++) {
    run(other, i % 2 ? "start('all')" : "start(1024)");
    for (long first = rounds; rounds < first + 2;) usleep(200);
    run(other, "assert(ljprof.stop())");
  }
  is_over = 1;
  pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  for (int i = atoi(argv[1]); i > 0; i--) new_vm();
  L = lua_newstate(behind, NULL);
  for (pointer = (lua_Alloc *)L; *pointer != behind;) pointer++;
  luaL_openlibs(L);
  run(L, FUNCTIONS);
  for (char **step = argv + 2; *step; step++) {
    if (!strcmp(*step, "look")) {
      call("tables");
      puts(*pointer == behind ? "out" : "in");
    } else if (!strcmp(*step, "wrap")) {
      wrap(lua_getallocf(L, NULL));
    } else if (!strcmp(*step, "wrap-inlined")) {
      wrap(*pointer);
    } else if (!strcmp(*step, "unwrap")) {
      unwrap();
    } else if (!strcmp(*step, "refuse") || !strcmp(*step, "throw")) {
      answer = **step == 't' ? THROW : REFUSE;
      call("hog");
      answer = GRANT;
    } else if (!strcmp(*step, "race")) {
      race();
    } else {
      run(L, *step);
    }
  }
  lua_close(L);
  return 0;
}
