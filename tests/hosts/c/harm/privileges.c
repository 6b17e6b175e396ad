/* Gives up privileges in the way that the argument names, between two spells of Lua. Prints
   whatever another thread still has that the main one has not. */
#define _GNU_SOURCE
#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "work.h"

enum { NOBODY = 65534 };

static void keep_only(unsigned capabilities) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2] = {{capabilities, capabilities, 0}};
  CHECK(syscall(SYS_capset, &header, sets));
}

/* In the order of setpriv(1). */
static void keep_capabilities(void) {
  CHECK(prctl(PR_SET_KEEPCAPS, 1));
  CHECK(setresuid(NOBODY, NOBODY, NOBODY));
  keep_only(1 << CAP_SETGID);
  CHECK(setresgid(NOBODY, NOBODY, NOBODY));
  CHECK(setgroups(0, NULL));
}

static void forbid_threads(void) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, code}));
  keep_capabilities();
}

static void read_privileges(const char *path, char *into) {
  static const char *const fields[] = {"Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp"};
  char line[256];
  FILE *status = fopen(path, "r");
  for (*into = 0; status && fgets(line, sizeof line, status);)
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
      if (!strncmp(line, fields[i], strlen(fields[i]))) strcat(into, line);
  if (status) fclose(status);
}

int main(int count, char **arguments) {
  const char *way = arguments[count - 1];
  lua_State *L = new_vm();
  work_as(L, "before");
  if (!strcmp(way, "keepcaps")) keep_capabilities();
  if (!strcmp(way, "capset")) keep_only(0);
  if (!strcmp(way, "setuid")) CHECK(setgid(NOBODY) | initgroups("nobody", NOBODY) | setuid(NOBODY));
  if (!strcmp(way, "thread")) CHECK(syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY));
  if (!strcmp(way, "bounds"))
    CHECK(prctl(PR_CAPBSET_DROP, CAP_CHOWN) | prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  if (!strcmp(way, "unshare"))
    for (int i = 0; i < 2; i++) CHECK(unshare(i ? CLONE_VM : CLONE_NEWUSER));
  if (!strcmp(way, "seccomp")) forbid_threads();
  work_as(L, "after");

  char own[2048], other[2048];
  glob_t threads;
  read_privileges("/proc/self/status", own);
  CHECK(-glob("/proc/self/task/*/status", 0, NULL, &threads));
  for (size_t i = 0; i < threads.gl_pathc; i++) {
    read_privileges(threads.gl_pathv[i], other);
    if (*other && strcmp(own, other)) printf("%s has\n%s", threads.gl_pathv[i], other);
  }
  puts("dropped");
}
