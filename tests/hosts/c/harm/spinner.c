/* A library whose functions use CPU time. */
#include <time.h>

static inline __attribute__((always_inline)) void spin(void) {
  for (clock_t stop = clock() + CLOCKS_PER_SEC / 20; clock() < stop;)
    for (volatile int i = 0; i < 100000; i++) continue;
}

void first_spin(void) { spin(); }

void second_spin(void) {
  spin();
  __asm__ volatile("nop");
}

/* Stays on the stack for as long as `callback` runs. */
int call_back(int (*callback)(void)) { return callback() + 1; }
