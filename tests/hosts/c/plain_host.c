/* The least that a host can be, for linking in the ways that keep the library out. */
#include "embedding.h"

int main(void) {
  run(new_vm(), "print('done')");
  return 0;
}
