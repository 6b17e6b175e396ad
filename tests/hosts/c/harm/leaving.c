/* Leaves in the way that the argument names, straight after some work. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

enum { THREADS = 6 };
static pthread_barrier_t together;

static void *leave(void *unused) {
  pthread_barrier_wait(&together);
  exit(unused != NULL);
}

int main(int count, char **arguments) {
  const char *way = arguments[count - 1];
  lua_State *L = new_vm();
  work_as(L, "before");
  if (!strcmp(way, "exec")) {
    execl("/nonexistent", "nothing", (char *)NULL);
    work_as(L, "after");
    CHECK(execl("/bin/true", "true", (char *)NULL));
  }
  if (!strcmp(way, "children")) {
    /* Each execs at about the time that a child's threads start. */
    for (int i = 0; i < 400; i++) {
      if (fork() == 0) {
        usleep(4800 + i * 2);
        _exit(execl("/bin/true", "true", (char *)NULL));
      }
      if (i >= 4) wait(NULL);
    }
    while (wait(NULL) > 0) continue;
    return 0;
  }
  pthread_t thread;
  pthread_barrier_init(&together, NULL, THREADS);
  for (int i = 1; i < THREADS; i++) pthread_create(&thread, NULL, leave, NULL);
  leave(NULL);
}
