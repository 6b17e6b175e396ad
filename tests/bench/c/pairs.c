/* Prints the nanoseconds of CPU time that a pair of malloc and free takes on each of some threads.
 * usage: pairs THREADS */
#include <pthread.h>
#include <time.h>

#include "../../hosts/c/embedding.h"

enum { PAIRS = 40000000, MOST_THREADS = 64 };

static long pairs_each;

static void *work(void *unused) {
  for (long i = 0; i < pairs_each; i++) {
    void *volatile block = malloc(16 + (size_t)i % 4 * 16);
    free(block);
  }
  return unused;
}

int main(int argc, char **argv) {
  pthread_t threads[MOST_THREADS];
  int count = argc > 1 ? atoi(argv[1]) : 1;
  pairs_each = PAIRS / count;
  new_vm();
  clock_t started = clock();
  for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, NULL);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  printf("%f\n", (double)(clock() - started) * 1e9 / CLOCKS_PER_SEC / PAIRS);
  return 0;
}
