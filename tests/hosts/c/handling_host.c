/* Has a handler of its own for SIGUSR2, set before or after its VM is made, and then sleeps. */
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void say(const char *line) {
  if (write(1, line, strlen(line)) < 0) _exit(1);
}

static void handle(int number) {
  say(number == SIGUSR2 ? "handled\n" : "wrong signal\n");
}

int main(int argc, char **argv) {
  int is_early = argc > 1 && strcmp(argv[1], "before") == 0;
  if (is_early) signal(SIGUSR2, handle);
  luaL_openlibs(luaL_newstate());
  if (!is_early) signal(SIGUSR2, handle);
  say("ready\n");
  for (;;) pause();
}
