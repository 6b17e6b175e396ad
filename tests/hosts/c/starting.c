/* Runs Lua, and starts itself anew to print the signals and timers that it has inherited.
   usage: starting default|ignore|block WAY */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "embedding.h"

static int report(int argc, char **argv) {
  for (int i = 2; i < argc; i++) printf("%s ", argv[i]);
  printf("%s\n", getenv("MARK"));
  /* A timer that had survived would fire meanwhile. */
  for (volatile int i = 0; i < 3000000; i++) {
  }
  char line[256];
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) {
    int is_set = (!strncmp(line, "Sig", 3) && line[3] != 'Q') || !strncmp(line, "ShdPnd", 6);
    /* Signals 32 and 33 are the C library's own, which no program can ask about or use. */
    if (is_set) printf("%.6s %llx\n", line, strtoull(line + 7, NULL, 16) & ~(3ULL << 31));
  }
  struct itimerval timer;
  getitimer(ITIMER_PROF, &timer);
  printf("timer %ld\n", (long)timer.it_value.tv_usec);
  return 0;
}

static void start(const char *way, char *self) {
#define WORDS self, "report", "1", "2", "3", "4", "5", "6"
#define IF(name) if (!strcmp(way, #name))
  char *words[] = {WORDS, NULL}, *variables[] = {"MARK=given", NULL}, command[4096];
  snprintf(command, sizeof command, "exec '%s' report 1 2 3 4 5 6", self);
  pid_t pid;
  IF(execl) execl(self, WORDS, NULL);
  IF(execlp) execlp(self, WORDS, NULL);
  IF(execle) execle(self, WORDS, NULL, variables);
  IF(execv) execv(self, words);
  IF(execvp) execvp(self, words);
  IF(execve) execve(self, words, variables);
  IF(execvpe) execvpe(self, words, variables);
  IF(fexecve) fexecve(open(self, O_RDONLY), words, variables);
  IF(system) if (system(command)) exit(1);
  IF(popen) pclose(popen(command, "w"));
  IF(posix_spawn) posix_spawn(&pid, self, NULL, NULL, words, variables);
  IF(posix_spawnp) posix_spawnp(&pid, self, NULL, NULL, words, variables);
  IF(fork) if (!fork()) _exit(execve(self, words, variables));
  IF(vfork) if (!vfork()) _exit(execve(self, words, variables));
  IF(failure) printf("%d ", execl("./missing", WORDS, NULL)), printf("%d\n", errno);
  wait(NULL);
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  if (!strcmp(argv[1], "report")) return report(argc, argv);
  lua_State *L = new_vm();
  /* The new program is to be seen as it starts, with no library of ours in it. */
  unsetenv("LD_PRELOAD");
  setenv("MARK", "inherited", 1);
  if (!strcmp(argv[1], "ignore")) signal(SIGPROF, SIG_IGN), signal(SIGRTMIN + 4, SIG_IGN);
  if (!strcmp(argv[1], "block")) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPROF);
    sigprocmask(SIG_BLOCK, &set, NULL);
  }
  run(L, "local stop = os.clock() + 0.01 repeat for i = 1, 1e5 do end until os.clock() > stop");
  start(argv[2], argv[0]);
  run(L, SPIN);
  return 0;
}
