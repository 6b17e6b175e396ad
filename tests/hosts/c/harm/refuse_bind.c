/* No socket can be given a name. */
#include <errno.h>

int bind(void) {
  errno = EACCES;
  return -1;
}
