/* Blocks SIGPROF, waits for it, and jumps in and out of that mask.
   usage: blocking before|after, which is when it blocks: before its VM is made, or after. */
#include "signals.h"

#include <poll.h>
#include <setjmp.h>
#include <sys/signalfd.h>
#include <ucontext.h>

static sigset_t profiling, none;
static volatile int calls;

static void count(int number) { calls += number == SIGPROF; }

static void flip(int number) {
  (void)number;
  sigprocmask(is_blocked(SIGPROF) ? SIG_UNBLOCK : SIG_BLOCK, &profiling, NULL);
}

static void *inherit(void *unused) {
  SHOW(is_blocked(SIGPROF));
  lua_State *L = new_vm();
  run(L, "local function born_blocked() " SPIN " end born_blocked()");
  SHOW(is_blocked(SIGPROF));
  lua_close(L);
  return unused;
}

static void *await(void *taken) {
  sigwait(&profiling, taken);
  return NULL;
}

static void see_no_tick(int file) {
  struct signalfd_siginfo details;
  burn(15);
  SHOW(read(file, &details, sizeof details));
  SHOW(is_pending(SIGPROF));
  SHOW(sigtimedwait(&profiling, NULL, &(struct timespec){0, 0}));
  SHOW(ppoll(NULL, 0, &(struct timespec){0, 1000}, &none));
}

static void get_own_signals(int file) {
  siginfo_t info;
  sigqueue(getpid(), SIGPROF, (union sigval){.sival_int = 7});
  burn(15);
  SHOW(is_pending(SIGPROF));
  SHOW(sigwaitinfo(&profiling, &info));
  SHOW(info.si_value.sival_int);
  see_no_tick(file);

  struct signalfd_siginfo details;
  sigqueue(getpid(), SIGPROF, (union sigval){.sival_int = 8});
  burn(15);
  SHOW(read(file, &details, sizeof details));
  SHOW(details.ssi_int);
  see_no_tick(file);

  pthread_t waiter;
  int taken = 0;
  pthread_create(&waiter, NULL, await, &taken);
  kill(getpid(), SIGPROF);
  pthread_join(waiter, NULL);
  SHOW(taken);

  signal(SIGPROF, count);
  raise(SIGPROF);
  burn(15);
  SHOW(calls);
  SHOW(sigsuspend(&none));
  SHOW(calls);
  raise(SIGPROF);
  sigprocmask(SIG_UNBLOCK, &profiling, NULL);
  SHOW(calls);
  signal(SIGPROF, SIG_DFL);
}

static void return_to_masks(void) {
  static sigjmp_buf buffer;
  static ucontext_t context;
  static volatile int turn, has_jumped;
  signal(SIGUSR1, flip);
  for (turn = 0; turn < 2; turn++) {
    raise(SIGUSR1);
    SHOW(is_blocked(SIGPROF));
    if (!sigsetjmp(buffer, 1)) flip(0), siglongjmp(buffer, 1);
    SHOW(is_blocked(SIGPROF));
    has_jumped = 0;
    getcontext(&context);
    if (!has_jumped++) flip(0), setcontext(&context);
    SHOW(is_blocked(SIGPROF));
    burn(5);
    flip(0);
  }
}

int main(int argc, char **argv) {
  profiling = only(SIGPROF);
  if (argc > 1 && !strcmp(argv[1], "before")) sigprocmask(SIG_BLOCK, &profiling, NULL);
  lua_State *L = new_vm();
  pthread_sigmask(SIG_BLOCK, &profiling, NULL);
  int file = signalfd(-1, &profiling, SFD_NONBLOCK);
  run(L, "local function blocked() " SPIN " end blocked()");
  see_no_tick(file);
  pthread_t thread;
  pthread_create(&thread, NULL, inherit, NULL);
  pthread_join(thread, NULL);
  get_own_signals(file);
  return_to_masks();
  sigprocmask(SIG_BLOCK, &profiling, NULL);
  run(L, "local function blocked_again() " SPIN " end blocked_again()");
  sigprocmask(SIG_UNBLOCK, &profiling, NULL);
  return 0;
}
