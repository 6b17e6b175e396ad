/* Does all that brings ljprof's code onto a thread, with a cancellation pending. With `async`, it
   cancels threads at any instruction, as they are being sampled. */
#include "signals.h"

#include <dlfcn.h>
#include <sys/wait.h>

static volatile int step;

static void *pend(void *unused) {
  pthread_cancel(pthread_self());
  lua_State *L = new_vm();
  run(L, SPIN " for i = 1, 1e5 do local _ = {i} _G.last = _ end");
  dlclose(dlopen("libz.so.1", RTLD_NOW));
  lua_close(L);
  step = 1;
  pid_t child = fork();
  if (!child) _exit(7);
  int status, state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  waitpid(child, &status, 0);
  step = WEXITSTATUS(status);
  pthread_setcancelstate(state, NULL);
  pthread_testcancel();
  return unused;
}

static void *end_pending(void *unused) {
  run(new_vm(), "return");
  pthread_cancel(pthread_self());
  return unused;
}

static void *spin(void *unused) {
  run(new_vm(), "return");
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  step = 1;
  while (step) {
  }
  return unused;
}

static int is_cancelled(void *(*start)(void *)) {
  pthread_t thread;
  void *result;
  step = 0;
  pthread_create(&thread, NULL, start, NULL);
  if (start == spin) {
    while (!step) usleep(1000);
    usleep(10000);
    pthread_cancel(thread);
  }
  pthread_join(thread, &result);
  return result == PTHREAD_CANCELED;
}

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "async")) {
    for (int i = 0; i < 30; i++) SHOW(is_cancelled(spin));
    return 0;
  }
  SHOW(is_cancelled(pend));
  SHOW(step);
  SHOW(is_cancelled(end_pending));
  fflush(stdout);
  pthread_cancel(pthread_self());
  return 0;
}
