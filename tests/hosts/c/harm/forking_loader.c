/* Forks in a signal handler, while both of its threads load code, which makes ljprof allocate. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../embedding.h"

static _Atomic int forks, failures;

static void on_alarm(int number) {
  (void)number;
  int status = 0;
  pid_t child = fork();
  if (child == 0) _exit(0);
  failures += waitpid(child, &status, 0) != child || status != 0;
  if (++forks < 200) ualarm(500, 0);
}

static void *load_code(void *L) {
  while (forks < 200) run(L, "loadstring(('function f() end '):rep(200))");
  return NULL;
}

int main(void) {
  lua_State *first = new_vm(), *second = new_vm();
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(SIG_BLOCK, &alarm, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, load_code, second);
  pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
  signal(SIGALRM, on_alarm);
  ualarm(20000, 0);
  load_code(first);
  pthread_join(thread, NULL);
  printf("%d forks, %d failures\n", forks, failures);
  return 0;
}
