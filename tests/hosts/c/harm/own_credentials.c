/* Answers SO_PEERCRED as older gVisors do: with the asker's own ids. */
#define _GNU_SOURCE
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int getsockopt(int socket, int level, int name, void *value, socklen_t *length) {
  int result = syscall(SYS_getsockopt, socket, level, name, value, length);
  if (result == 0 && level == SOL_SOCKET && name == SO_PEERCRED)
    *(struct ucred *)value = (struct ucred){getpid(), geteuid(), getegid()};
  return result;
}
