/* Has each of many descriptors send it SIGPROF while Lua runs, as a perf timer of its own would.
 * It prints how many of those signals it missed, and how many others it got. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "embedding.h"

enum { PIPES = 100 };
static volatile sig_atomic_t awaited = -1, strays;

static void on_signal(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  if (info->si_code == POLL_IN && info->si_fd == awaited) {
    awaited = -1;
  } else {
    strays++;
  }
}

int main(void) {
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
  int missed = 0;
  sigaction(SIGPROF, &action, NULL);
  lua_State *L = new_vm();
  run(L, SPIN);
  for (int i = 0; i < PIPES; i++) {
    int ends[2];
    if (pipe(ends)) return 1;
    fcntl(ends[0], F_SETOWN, getpid());
    fcntl(ends[0], F_SETSIG, SIGPROF);
    fcntl(ends[0], F_SETFL, O_ASYNC);
    awaited = ends[0];
    if (write(ends[1], "", 1) != 1) return 1;
    missed += awaited != -1;
    run(L, "local stop = os.clock() + 0.012 repeat for _ = 1, 1e5 do end until os.clock() > stop");
  }
  printf("%d missed, %d strays\n", missed, strays);
  return 0;
}
