/* The C interface of Tarantool's sysprof, as libljprof.so exports it. See docs/api.md. */
#ifndef LJPROF_LMISCLIB_H
#define LJPROF_LMISCLIB_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;

/* What each function returns. None of them changes errno. */
#define PROFILE_SUCCESS 0
#define PROFILE_ERRUSE 1
#define PROFILE_ERRRUN 2
#define PROFILE_ERRMEM 3
#define PROFILE_ERRIO 4

#define LUAM_SYSPROF_DEFAULT 0   /* Counts samples, and streams nothing. */
#define LUAM_SYSPROF_LEAF 1      /* Streams the top frames. */
#define LUAM_SYSPROF_CALLGRAPH 2 /* Streams whole stacks. */

struct luam_Sysprof_Options {
  uint8_t mode;
  /* Milliseconds of CPU time between samples. */
  uint64_t interval;
  /* For the streaming modes. These must stay valid until on_stop is called. */
  uint8_t *buf;
  size_t len;
  void *ctx;
};

struct luam_Sysprof_Counters {
  uint64_t vmst_interp;
  uint64_t vmst_lfunc;
  uint64_t vmst_ffunc;
  uint64_t vmst_cfunc;
  uint64_t vmst_gc;
  uint64_t vmst_exit;
  uint64_t vmst_record;
  uint64_t vmst_opt;
  uint64_t vmst_asm;
  uint64_t vmst_trace;
  /* The sum of the others. */
  uint64_t samples;
};

/*
 * Takes the len bytes in the buffer *data, and returns how many it has written. It may set *data
 * to another buffer of the same size. Writing fewer, or setting *data to NULL, fails the stream.
 * It runs on a thread of ljprof's, beside the VM, so it must not call Lua.
 */
typedef size_t (*luam_Sysprof_writer)(const void **data, size_t len, void *ctx);

/*
 * Runs once, after the last call of the writer, on the thread that stops the run or closes its VM;
 * and after a start that fails. buf is the buffer as the writer last left it. Returns 0 on success.
 */
typedef int (*luam_Sysprof_on_stop)(void *ctx, uint8_t *buf);

/*
 * Passes emit each address on the host's stack, top first, until emit returns NULL.
 * It runs in a signal handler on the VM's thread, so it must be async-signal-safe.
 */
typedef void (*luam_Sysprof_backtracer)(void *(*emit)(int frame_no, void *addr));

/* Each gives PROFILE_ERRUSE during a run. Only the backtracer may be NULL, for ljprof's own. */
int luaM_sysprof_set_writer(luam_Sysprof_writer writer);
int luaM_sysprof_set_on_stop(luam_Sysprof_on_stop on_stop);
int luaM_sysprof_set_backtracer(luam_Sysprof_backtracer backtracer);

/* These two are for the thread that is running L. */
int luaM_sysprof_start(struct lua_State *L, const struct luam_Sysprof_Options *options);
int luaM_sysprof_stop(struct lua_State *L);

/* Gives the counters of the present run, or else of the last. */
int luaM_sysprof_report(struct luam_Sysprof_Counters *counters);

#ifdef __cplusplus
}
#endif

#endif
