/* Never calls exit: its main thread ends first, and the process ends with its last thread.
   usage: last_thread alone|before|after|forked
   With `after`, the first VM is made after the main thread has ended. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "embedding.h"

static pthread_t main_thread;

static void goodbye(void) { puts("exit handler"); }

static void *without_lua(void *unused) {
  /* Long enough for an exit that comes too soon to show. */
  usleep(200000);
  puts("last thread");
  return unused;
}

static void *with_lua(void *unused) {
  pthread_t next;
  pthread_join(main_thread, NULL);
  run(new_vm(), SPIN);
  pthread_create(&next, NULL, without_lua, NULL);
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  if (strcmp(argv[1], "after")) run(new_vm(), SPIN);
  if (!strcmp(argv[1], "forked") && fork()) {
    int status;
    return wait(&status) < 0 || status;
  }
  atexit(goodbye);
  main_thread = pthread_self();
  pthread_t thread;
  if (strcmp(argv[1], "alone")) pthread_create(&thread, NULL, with_lua, NULL);
  pthread_exit(NULL);
}
