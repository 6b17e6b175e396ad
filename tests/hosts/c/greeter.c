/* Shows that it has started, and ends with a code of its own. */
#include <stdio.h>

int main(void) {
  puts("started");
  return 7;
}
