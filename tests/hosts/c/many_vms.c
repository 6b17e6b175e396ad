/* Makes and closes VMs and threads. After each round it prints the bytes that malloc has
   handed out, and how many mapped pages, threads, descriptors and timers it has. */
#include <glob.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include "embedding.h"

#define WORK "local t = {} for i = 1, 2000 do t[i] = { i } end"

static void *with_own_vm(void *unused) {
  lua_State *L = new_vm();
  run(L, WORK);
  lua_close(L);
  return unused;
}

static void *with_lent_vm(void *L) {
  run(L, WORK);
  return NULL;
}

static void on_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, argument) || pthread_join(thread, NULL)) exit(1);
}

static size_t lines(const char *path, const char *holding) {
  char line[4096];
  size_t count = 0;
  FILE *file = fopen(path, "r");
  while (file && fgets(line, sizeof line, file)) count += strstr(line, holding) != NULL;
  if (file) fclose(file);
  return count;
}

static size_t mapped_pages(void) {
  size_t pages;
  FILE *file = fopen("/proc/self/statm", "r");
  if (!file || fscanf(file, "%zu", &pages) != 1) exit(1);
  fclose(file);
  return pages;
}

static size_t entries(const char *pattern) {
  glob_t found;
  if (glob(pattern, 0, NULL, &found)) exit(1);
  size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

int main(void) {
  for (int round = 0; round < 6; round++) {
    for (int i = 0; i < 40; i++) {
      lua_State *lent = new_vm();
      on_thread(with_own_vm, NULL);
      on_thread(with_lent_vm, lent);
      lua_close(lent);
    }
    struct mallinfo2 heap = mallinfo2();
    printf("%zu %zu %zu %zu %zu\n", heap.uordblks + heap.hblkhd, mapped_pages(),
           entries("/proc/self/task/*"), entries("/proc/self/fd/*"),
           lines("/proc/self/timers", "ID:"));
  }
  return 0;
}
