/* A Lua module for the benchmark: the least that any sampling profiler must do. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <lauxlib.h>

enum { HZ = 997, INTERVAL = 32 << 10, FILTER_SIZE = 1 << 16 };

static void on_tick(int signal) { (void)signal; }

/* A timer on the thread's CPU time, whose handler is empty. */
static int timer(lua_State *L) {
  struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
  struct perf_event_attr attributes = {
      .size = sizeof attributes,
      .type = PERF_TYPE_SOFTWARE,
      .config = PERF_COUNT_SW_TASK_CLOCK,
      .sample_period = 1000000000 / HZ,
      .disabled = 1,
      .exclude_kernel = 1,
      .exclude_hv = 1,
  };
  struct f_owner_ex owner = {F_OWNER_TID, syscall(SYS_gettid)};
  int event = syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
  if (event < 0 || sigaction(SIGPROF, &action, NULL) || fcntl(event, F_SETOWN_EX, &owner) ||
      fcntl(event, F_SETSIG, SIGPROF) || fcntl(event, F_SETFL, O_ASYNC) ||
      ioctl(event, PERF_EVENT_IOC_ENABLE, 0))
    return luaL_error(L, "no perf event can be started");
  return 0;
}

static lua_Alloc original;
static int64_t countdown = INTERVAL;
/* Volatile, or the compiler would see that no block is ever entered. */
static volatile uint8_t filter[FILTER_SIZE];

static __attribute__((noinline, cold)) void *sample(void *data, void *block, size_t old,
                                                    size_t size) {
  countdown = INTERVAL;
  return original(data, block, old, size);
}

static inline void *allocate(void *data, void *block, size_t old, size_t size) {
  void *given = original(data, block, old, size);
  if (__builtin_expect(!given, 0)) countdown = -1;
  return given;
}

static void *count(void *data, void *block, size_t old, size_t size) {
  if (block && filter[(uintptr_t)block / 16 % FILTER_SIZE]) return sample(data, block, old, size);
  if (!size) return original(data, block, old, size);
  if ((countdown -= size) < 0) return sample(data, block, old, size);
  return allocate(data, block, old, size);
}

/* An allocator hook with a countdown, a filter of sampled blocks and the check for NULL. */
static int hook(lua_State *L) {
  void *data;
  original = lua_getallocf(L, &data);
  lua_setallocf(L, count, data);
  return 0;
}

int luaopen_floors(lua_State *L) {
  static const luaL_Reg functions[] = {{"timer", timer}, {"hook", hook}, {NULL, NULL}};
  lua_newtable(L);
  luaL_register(L, NULL, functions);
  return 1;
}
