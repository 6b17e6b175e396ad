/* A host with one thread forks in a signal handler, as a crash reporter or a watchdog does, while
   it uses `malloc` or runs Lua. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

enum { FORKS = 200 };
static volatile int forks, prepared, resumed, good_children, is_child;
static void *volatile block;

static void prepare(void) { prepared++; }
static void in_parent(void) { resumed++; }
static void in_child(void) { is_child = 1; }

static void on_alarm(int number) {
  int status = number;
  pid_t child = fork();
  if (child == 0) _exit(!is_child);
  waitpid(child, &status, 0);
  good_children += status == 0;
  if (++forks < FORKS) ualarm(500, 0);
}

int main(void) {
  pthread_atfork(prepare, in_parent, in_child);
  lua_State *L = new_vm();
  signal(SIGALRM, on_alarm);
  ualarm(500, 0);
  while (forks < FORKS / 2) free(block), block = malloc(2000 + rand() % 5000);
  while (forks < FORKS) run(L, "for i = 1, 1000 do G = {i} end");
  work_as(L, "after");
  printf("%d %d %d\n", prepared, resumed, good_children);
}
