/* Has an alternate stack with little room to spare, and handlers that use it.
   usage: alternate_stack before|after unused|busy|disarming|overflow */
#include "signals.h"

#include <setjmp.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define AUTODISARM (int)(1U << 31)
#define LEAST_FRAME_KEY 51
#define LOCALS 2048

static stack_t own;
static sigjmp_buf escape;
static volatile int is_on_own, flags_within, change_within;

static void look(void) {
  stack_t now;
  is_on_own = (size_t)((char *)&now - (char *)own.ss_sp) < own.ss_size;
  sigaltstack(NULL, &now);
  flags_within = now.ss_flags;
  change_within = sigaltstack(&now, NULL);
}

static void work(int number) {
  volatile char locals[LOCALS];
  look();
  for (long i = 0; i < 30000000; i++) locals[i % LOCALS] = (char)number;
  (void)locals;
}

static void recover(int number) {
  work(number);
  siglongjmp(escape, 1);
}

static int descend(volatile int depth) {
  volatile char locals[512];
  locals[0] = 1;
  return depth < 0 ? 0 : descend(depth + 1) + locals[0];
}

static void set_up(const char *use) {
  size_t frame = getauxval(LEAST_FRAME_KEY), guard = 65536;
  own.ss_size = !strcmp(use, "unused") ? 2048 : (frame ? frame : 4096) + LOCALS + 1024;
  own.ss_flags = !strcmp(use, "disarming") ? AUTODISARM : 0;
  own.ss_sp = (char *)mmap(NULL, 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + guard;
  mprotect(own.ss_sp, guard, PROT_READ | PROT_WRITE);
  SHOW(sigaltstack(&own, NULL));
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = work, .sa_flags = SA_ONSTACK}, NULL);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover, .sa_flags = SA_ONSTACK}, NULL);
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  if (!strcmp(argv[1], "before")) set_up(argv[2]);
  lua_State *L = new_vm();
  stack_t now;
  sigaltstack(NULL, &now);
  SHOW(now.ss_flags);
  if (!own.ss_sp) set_up(argv[2]);
  run(L, SPIN);
  for (volatile int turn = 0; turn < 2 && strcmp(argv[2], "unused"); turn++) {
    if (strcmp(argv[2], "overflow")) {
      raise(SIGUSR1);
    } else if (!sigsetjmp(escape, 1)) {
      descend(0);
    }
    printf("on its own %d, flags %x, change %d\n", is_on_own, flags_within, change_within);
  }
  struct sigaction action;
  sigaction(SIGUSR1, NULL, &action);
  SHOW(action.sa_handler == work);
  SHOW(sigaltstack(&(stack_t){.ss_sp = own.ss_sp, .ss_size = 100}, NULL));
  SHOW(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &now));
  SHOW(now.ss_sp == own.ss_sp && now.ss_size == own.ss_size && now.ss_flags == own.ss_flags);
  return 0;
}
