/* Each acceptor has a VM, and starts a thread on it for each request. After each round, it prints
 * the mappings, the resident KiB and the virtual KiB. Then a forked child serves one long request.
 * usage: thread_per_request ACCEPTORS REQUESTS ROUNDS */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "embedding.h"

enum { MOST_ACCEPTORS = 64 };
static int requests;

static void *serve(void *L) {
  lua_getglobal(L, "handle");
  lua_call(L, 0, 0);
  return NULL;
}

static void *accept_requests(void *L) {
  for (int i = 0; i < requests; i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, L)) exit(1);
    pthread_join(thread, NULL);
  }
  return NULL;
}

static void print_footprint(void) {
  long mappings = 0, resident, virtual;
  FILE *maps = fopen("/proc/self/maps", "r"), *pages = fopen("/proc/self/statm", "r");
  for (int byte; (byte = getc(maps)) != EOF;) mappings += byte == '\n';
  if (fscanf(pages, "%ld %ld", &virtual, &resident) != 2) exit(1);
  fclose(maps);
  fclose(pages);
  printf("%ld %ld %ld\n", mappings, resident * 4, virtual * 4);
  fflush(stdout);
}

int main(int argc, char **argv) {
  lua_State *vms[MOST_ACCEPTORS];
  pthread_t threads[MOST_ACCEPTORS];
  int acceptors = argc == 4 ? atoi(argv[1]) : 0, status;
  if (acceptors < 1 || acceptors > MOST_ACCEPTORS) return 2;
  requests = atoi(argv[2]);
  for (int i = 0; i < acceptors; i++) {
    vms[i] = new_vm();
    run(vms[i], "function handle() local t = {} for i = 1, 10 do t[i] = i end end");
  }
  for (int round = 0; round < atoi(argv[3]); round++) {
    for (int i = 0; i < acceptors; i++) pthread_create(&threads[i], NULL, accept_requests, vms[i]);
    for (int i = 0; i < acceptors; i++) pthread_join(threads[i], NULL);
    print_footprint();
  }
  if (fork() == 0) {
    requests = 1;
    run(vms[0], "function handle() for _ = 1, 4 do " SPIN " end end");
    accept_requests(vms[0]);
    return 0;
  }
  return wait(&status) < 0 || status != 0;
}
