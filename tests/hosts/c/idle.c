/* Only waits, for linking in the ways that keep the library out. */
#include <stdio.h>
#include <unistd.h>

int main(void) {
  puts("ready");
  fflush(stdout);
  return pause();
}
