/* Sets SIGPROF's action, or the toggle's, in each way that the C library has.
   usage: setting prof|toggle */
#include "signals.h"

#include <sys/gmon.h>
#include <sys/profil.h>

struct vector {
  sighandler_t handler;
  int mask, flags;
};
int old_sigvec(int, const struct vector *, struct vector *);
#ifdef __aarch64__
__asm__(".symver old_sigvec, sigvec@GLIBC_2.17");
#else
__asm__(".symver old_sigvec, sigvec@GLIBC_2.2.5");
#endif
int __sigaction(int, const struct sigaction *, struct sigaction *);
sighandler_t bsd_signal(int, sighandler_t);

static int number;
static volatile int calls;

static void count(int got) { calls += got == number; }

static long named(sighandler_t handler) { return handler == count ? 9 : (long)handler; }

static void check(const char *way, long result) {
  struct sigaction now;
  sigaction(number, NULL, &now);
  burn(8);
  if (now.sa_handler != SIG_DFL) raise(number);
  printf("%s: %ld, handler %ld, flags %x, masked %d, blocked %d, calls %d\n", way, result,
         named(now.sa_handler), now.sa_flags & (SA_RESTART | SA_RESETHAND | SA_NODEFER),
         sigismember(&now.sa_mask, number), is_blocked(number), calls);
}

#define SET(call) check(#call, named(call))
#define CALL(call) check(#call, call)

/* The C library's profiler ticks every 10 ms, and must count none of ljprof's. */
static void profile(int has_regions) {
  unsigned short ticks[1] = {0};
  struct prof anywhere = {ticks, sizeof ticks, 0, 2};
  static unsigned short nowhere[1], *volatile no_buffer;
  if (has_regions) {
    SHOW(sprofil(&anywhere, 1, NULL, PROF_USHORT));
  } else {
    SHOW(profil(nowhere, sizeof nowhere, 0, 2));
  }
  burn(100);
  SHOW(has_regions ? sprofil(&anywhere, 0, NULL, 0) : profil(no_buffer, 0, 0, 0));
  SHOW(has_regions ? ticks[0] > 0 && ticks[0] < 30 : 1);
}

int main(int argc, char **argv) {
  number = argc > 1 && !strcmp(argv[1], "prof") ? SIGPROF : SIGRTMIN + 4;
  lua_State *L = new_vm();
  SET(sigset(number, SIG_DFL));
  SET(sigset(number, count));
  SET(sigset(number, SIG_HOLD));
  SET(sigset(number, count));
  CALL(sigignore(number));
  SET(bsd_signal(number, count));
  CALL(siginterrupt(number, 1));
  SET(ssignal(number, count));
  CALL(siginterrupt(number, 0));
  SET(sysv_signal(number, count));
  SET(signal(number, SIG_ERR));
  CALL(__sigaction(number, &(struct sigaction){.sa_handler = count}, NULL));
  CALL(sighold(number));
  CALL(sigpause(number));
  CALL(sigrelse(number));
  CALL(sigblock(1 << (SIGPROF - 1)));
  CALL(siggetmask());
  CALL(sigsetmask(0));
  struct vector old;
  CALL(old_sigvec(number, &(struct vector){count, 1 << (SIGPROF - 1), 2}, NULL));
  CALL(old_sigvec(number, &(struct vector){SIG_DFL, 0, 0}, &old));
  printf("%ld %x %x\n", named(old.handler), old.mask, old.flags);
  CALL(sighold(0));
  SET(signal(SIGKILL, count));
  if (number == SIGPROF) {
    signal(number, count);
    profile(0);
    CALL(0);
    profile(1);
  }
  run(L, SPIN);
  return 0;
}
