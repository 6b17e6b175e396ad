/* Lua C functions that reach `leaf` by way of `middle`, and then a frame that is hard to unwind. */
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#define APART __attribute__((noipa))

static volatile long sink;
static char stack[1 << 16];

APART static void leaf(const char *a, const char *b) {
  for (long i = 0; i < 100000; i++) sink += *a + *b;
}

APART static void busy(void) {
  leaf("", "");
  sink++;
}

APART static int middle(void (*next)(int)) {
  next(100);
  sink++;
  return 0;
}

#define ENTRY(name, next)             \
  int name(void) {                    \
    int results = middle(next);       \
    sink++;                           \
    return results;                   \
  }

/* Its unwind entry needs DWARF expressions. */
APART static void aligned(int size) {
  char fixed[64] __attribute__((aligned(64))) = {0}, varying[size];
  memset(varying, 0, size);
  leaf(fixed, varying);
  sink++;
}
ENTRY(realigned, aligned)

static ucontext_t back, there;

APART static void switch_to(void (*function)(void), ucontext_t *link) {
  getcontext(&there);
  there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  there.uc_link = link;
  makecontext(&there, function, 0);
  swapcontext(&back, &there);
  sink++;
}

APART static void switcher(int amount) {
  switch_to(busy, &back);
  sink += amount;
}
ENTRY(other_stack, switcher)

APART static void nothing(void) { sink++; }

APART static void hurried(int amount) {
  switch_to(nothing, &back);
  sink += amount;
}
ENTRY(ending_stack, hurried)

/* Nothing on its stack tells who waits for it. */
APART static void unlinked(void) {
  busy();
  setcontext(&back);
}

APART static void detacher(int amount) {
  switch_to(unlinked, NULL);
  sink += amount;
}
ENTRY(detached_stack, detacher)

APART static void handler(int number) {
  busy();
  sink += number;
}

APART static void raiser(int unused) {
  (void)unused;
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
  sink++;
}
ENTRY(alternate_stack, raiser)
