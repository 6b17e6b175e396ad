/* Drives the C interface of sysprof through the scenario that its argument names. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../../../include/lmisclib.h"

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

/* Small, so that records are split between calls of the writer. */
enum { BUFFER_BYTES = 100 };

static struct stream {
  int fd, writes, stops, stop_result;
  /* The call of the writer that fails, if not 0, and whether it does so with a NULL. */
  int failing_write, ends_with_null;
  /* The writer swaps them at each call. */
  uint8_t buffers[2][BUFFER_BYTES];
  uint8_t *last_buffer;
  pthread_t stopped_on;
} stream;

static size_t write_stream(const void **data, size_t len, void *ctx) {
  CHECK(ctx == &stream && len <= BUFFER_BYTES && stream.stops == 0);
  CHECK(*data == stream.buffers[stream.writes % 2]);
  if (++stream.writes == stream.failing_write) {
    *data = stream.ends_with_null ? NULL : *data;
    return stream.ends_with_null ? len : len - 1;
  }
  ssize_t written = write(stream.fd, *data, len);
  *data = stream.buffers[stream.writes % 2];
  return written < 0 ? 0 : (size_t)written;
}

static int close_stream(void *ctx, uint8_t *buf) {
  CHECK(ctx == &stream && close(stream.fd) == 0);
  stream.stops++;
  stream.last_buffer = buf;
  stream.stopped_on = pthread_self();
  return stream.stop_result;
}

static struct luam_Sysprof_Options open_stream(const char *path, int mode) {
  stream = (struct stream){.fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600)};
  CHECK(stream.fd >= 0 && luaM_sysprof_set_writer(write_stream) == PROFILE_SUCCESS);
  CHECK(luaM_sysprof_set_on_stop(close_stream) == PROFILE_SUCCESS);
  return (struct luam_Sysprof_Options){mode, 1, stream.buffers[0], BUFFER_BYTES, &stream};
}

static lua_State *new_vm(void) {
  lua_State *L = luaL_newstate();
  lua_pushinteger(L, 7);
  luaL_openlibs(L);
  CHECK(lua_gettop(L) == 1);
  return L;
}

static void run(lua_State *L, const char *code) {
  if (luaL_loadbuffer(L, code, strlen(code), "=host") || lua_pcall(L, 0, 0, 0)) {
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    exit(1);
  }
}

static void spin_in_lua(lua_State *L) {
  run(L, "jit.off() local deadline = os.clock() + 0.1\n"
         "while os.clock() < deadline do for _ = 1, 1e5 do end end");
}

static uint64_t samples(void) {
  struct luam_Sysprof_Counters c;
  CHECK(luaM_sysprof_report(&c) == PROFILE_SUCCESS);
  CHECK(c.samples == c.vmst_interp + c.vmst_lfunc + c.vmst_ffunc + c.vmst_cfunc + c.vmst_gc +
                         c.vmst_exit + c.vmst_record + c.vmst_opt + c.vmst_asm + c.vmst_trace);
  return c.samples;
}

static void refuse(lua_State *L, struct luam_Sysprof_Options options) {
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_ERRUSE && stream.stops == 1);
}

/* In refuse_threads.c. */
extern int refuses_threads;

static void statuses(lua_State *L) {
  lua_State *other = new_vm();
  uint8_t buffer[8];
  struct luam_Sysprof_Options counting = {.mode = LUAM_SYSPROF_DEFAULT, .interval = 11};
  struct luam_Sysprof_Options options = {LUAM_SYSPROF_LEAF, 1, buffer, sizeof buffer, NULL};
  errno = EDOM;
  CHECK(luaM_sysprof_stop(L) == PROFILE_ERRRUN);
  CHECK(luaM_sysprof_set_writer(NULL) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_set_on_stop(NULL) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_set_backtracer(NULL) == PROFILE_SUCCESS);
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_set_writer(write_stream) == PROFILE_SUCCESS);
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_start(L, NULL) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_start(NULL, &counting) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_report(NULL) == PROFILE_ERRUSE);

  CHECK(luaM_sysprof_start(L, &counting) == PROFILE_SUCCESS);
  CHECK(luaM_sysprof_start(L, &counting) == PROFILE_ERRRUN);
  CHECK(luaM_sysprof_start(other, &counting) == PROFILE_ERRRUN);
  CHECK(luaM_sysprof_set_writer(write_stream) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_set_on_stop(close_stream) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_set_backtracer(NULL) == PROFILE_ERRUSE);
  CHECK(luaM_sysprof_stop(other) == PROFILE_ERRUSE);
  CHECK(errno == EDOM);
  run(L, "assert(misc.memprof.start())");
  run(other, "for _, profiler in pairs(misc) do\n"
             "  local _, message, errno = profiler.stop()\n"
             "  assert(message == 'profiler misuse' and errno == 22)\n"
             "end");
  run(L, "assert(misc.memprof.stop())");
  CHECK(luaM_sysprof_stop(lua_newthread(L)) == PROFILE_SUCCESS);
  CHECK(luaM_sysprof_stop(L) == PROFILE_ERRRUN);

  refuse(L, open_stream("cpu.bin", 0x42));
  options = open_stream("cpu.bin", LUAM_SYSPROF_DEFAULT), options.interval = 0;
  refuse(L, options);
  options = open_stream("cpu.bin", LUAM_SYSPROF_CALLGRAPH), options.buf = NULL;
  refuse(L, options);
  options = open_stream("cpu.bin", LUAM_SYSPROF_LEAF), options.len = 0;
  refuse(L, options);

  options = open_stream("cpu.bin", LUAM_SYSPROF_LEAF), refuses_threads = 1;
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_ERRMEM && stream.stops == 1);
  refuses_threads = 0;

  options = open_stream("cpu.bin", LUAM_SYSPROF_LEAF), stream.stop_result = -1;
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_SUCCESS);
  CHECK(luaM_sysprof_stop(L) == PROFILE_ERRIO && stream.stops == 1);

  options = open_stream("cpu.bin", LUAM_SYSPROF_LEAF);
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_SUCCESS);
  spin_in_lua(L);
  run(L, "assert(misc.sysprof.stop())");
  CHECK(stream.stops == 1 && stream.last_buffer == stream.buffers[stream.writes % 2]);
}

static int fibonacci_in_c(lua_State *L) {
  lua_Integer n = lua_tointeger(L, 1), sum = n <= 1 ? n : 0;
  for (int back = 1; n > 1 && back <= 2; back++) {
    lua_pushcfunction(L, fibonacci_in_c);
    lua_pushinteger(L, n - back);
    lua_call(L, 1, 1);
    sum += lua_tointeger(L, -1);
  }
  lua_pushinteger(L, sum);
  return 1;
}

static void alternate(lua_State *L) {
  lua_register(L, "in_c", fibonacci_in_c);
  struct luam_Sysprof_Options options = open_stream("cpu.bin", LUAM_SYSPROF_CALLGRAPH);
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_SUCCESS);
  run(L, "local function in_lua(n) return n <= 1 and n or in_lua(n - 1) + in_lua(n - 2) end\n"
         "local resume = coroutine.wrap(function()\n"
         "  while true do coroutine.yield(in_c(6)) coroutine.yield(in_lua(6)) end\n"
         "end)\n"
         "for _ = 1, 500000 do assert(resume() == 8 and resume() == 8) end");
  CHECK(luaM_sysprof_stop(L) == PROFILE_SUCCESS && stream.stops == 1);
}

static void alternate_with_no_jit(lua_State *L) {
  run(L, "jit.off()");
  alternate(L);
}

static int open_descriptors(void) {
  int count = 0;
  DIR *folder = opendir("/proc/self/fd");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static void failures(lua_State *L) {
  int before = open_descriptors();
  for (int way = 0; way < 3; way++) {
    struct luam_Sysprof_Options options =
        open_stream(way == 2 ? "/dev/full" : "cut.bin", LUAM_SYSPROF_CALLGRAPH);
    stream.failing_write = 3, stream.ends_with_null = way;
    CHECK(luaM_sysprof_start(L, &options) == PROFILE_SUCCESS);
    spin_in_lua(L);
    CHECK(luaM_sysprof_stop(L) == PROFILE_ERRIO && luaM_sysprof_stop(L) == PROFILE_ERRRUN);
    CHECK(stream.writes == (way == 2 ? 1 : 3) && stream.stops == 1);
    CHECK((stream.last_buffer == NULL) == (way == 1));
  }
  run(L, "assert(not misc.memprof.start('no/such'))\n"
         "assert(misc.memprof.start('/dev/full')) assert(not misc.memprof.stop())");

  lua_State *closed = new_vm();
  run(closed, "assert(misc.memprof.start('/dev/full'))");
  lua_close(closed);

  closed = new_vm();
  struct luam_Sysprof_Options options = open_stream("cpu.bin", LUAM_SYSPROF_CALLGRAPH);
  CHECK(luaM_sysprof_start(closed, &options) == PROFILE_SUCCESS);
  run(closed, "assert(misc.memprof.start('closed.bin'))\n"
              "last = newproxy(true)\n"
              "getmetatable(last).__gc = function() misc.memprof.start('late.bin') end");
  spin_in_lua(closed);
  lua_close(closed);
  CHECK(stream.stops == 1 && pthread_equal(stream.stopped_on, pthread_self()));
  CHECK(luaM_sysprof_stop(L) == PROFILE_ERRRUN && open_descriptors() == before);
  run(L, "assert(misc.memprof.start()) assert(misc.memprof.stop())");
}

static int backtraces;

static void made_up_backtrace(void *(*emit)(int frame_no, void *addr)) {
  backtraces++;
  if (emit(0, (void *)fibonacci_in_c)) emit(1, (void *)statuses);
}

__attribute__((noinline)) static void spin_in_host(void) {
  for (clock_t deadline = clock() + CLOCKS_PER_SEC / 5; clock() < deadline;) {
    for (volatile int i = 0; i < 100000; i++) {
    }
  }
}

static void outside_lua(lua_State *L) {
  struct luam_Sysprof_Options options = open_stream("cpu.bin", LUAM_SYSPROF_CALLGRAPH);
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_SUCCESS);
  spin_in_host();
  CHECK(luaM_sysprof_stop(L) == PROFILE_SUCCESS);
}

static void backtracer(lua_State *L) {
  CHECK(luaM_sysprof_set_backtracer(made_up_backtrace) == PROFILE_SUCCESS);
  struct luam_Sysprof_Options options = open_stream("cpu.bin", LUAM_SYSPROF_CALLGRAPH);
  options.interval = 5;
  CHECK(luaM_sysprof_start(L, &options) == PROFILE_SUCCESS);
  spin_in_lua(L);
  spin_in_host();
  CHECK(luaM_sysprof_stop(L) == PROFILE_SUCCESS);
  CHECK(backtraces > 0 && (uint64_t)backtraces <= samples());
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*play)(lua_State *L);
  } scenarios[] = {
      {"statuses", statuses}, {"jit", alternate},           {"no_jit", alternate_with_no_jit},
      {"failures", failures}, {"outside_lua", outside_lua}, {"backtracer", backtracer},
  };
  for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name) == 0) {
      scenarios[i].play(new_vm());
      printf("%llu\n", (unsigned long long)samples());
      return 0;
    }
  }
  fputs("usage: sysprof_host SCENARIO\n", stderr);
  return 2;
}
