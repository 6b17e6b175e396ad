/* As a user of its own with the argument as its limit of processes, forks 40 workers. */
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

int main(int count, char **arguments) {
  rlim_t limit = atoi(arguments[count - 1]);
  CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){limit, limit}));
  CHECK(setuid(4000000 + getpid()));
  lua_State *L = new_vm();
  int gate[2], forked = 0;
  CHECK(pipe(gate));
  for (int i = 0; i < 40; i++) {
    pid_t worker = fork();
    if (worker == 0) {
      char byte;
      close(gate[1]);
      _exit(read(gate[0], &byte, 1));
    }
    forked += worker > 0;
    usleep(8000);
  }
  close(gate[1]);
  while (wait(NULL) > 0) continue;
  printf("%d workers\n", forked);
  lua_close(L);
}
