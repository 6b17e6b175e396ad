/* Takes away a page that its own stack points to, while it is sampled, and then perhaps crashes.
   usage: faults SIGNALS REMOVAL ENDING */
#include "signals.h"

#include <fcntl.h>
#include <malloc.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define PAGE getpagesize()
#define LARGE (1 << 20)

static const char *signals, *removal;
static volatile int handled, is_done;
static char *page;
static int file;
static sigjmp_buf escape;

/* `raw` makes a system call that no library sees. BAIT is code in no library, under which a profiler
   must search the stack and try its words as pointers. It pushes its first argument eight times,
   and counts its second down. */
#ifdef __aarch64__
static long raw(long number, long a, long b, long c, long d) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
}

static const unsigned BAIT[] = {0xa9bf03e0, 0xa9bf03e0, 0xa9bf03e0, 0xa9bf03e0,
                                0xf1000421, 0x54ffffe1, 0x910103ff, 0xd65f03c0};
#else
static long raw(long number, long a, long b, long c, long d) {
  register long fourth __asm__("r10") = d;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth)
                   : "rcx", "r11", "memory");
  return number;
}

static const char BAIT[] = "\x57\x57\x57\x57\x57\x57\x57\x57\x48\xff\xce\x75\xfb\x48\x83\xc4\x40\xc3";
#endif
static void (*spin_over)(void *pointer, long turns);

static void give_page(void) {
  if (!strcmp(removal, "free")) {
    page = malloc(LARGE);
  } else {
    if (ftruncate(file, PAGE)) exit(2);
    page = mmap(page, PAGE, PROT_READ, MAP_SHARED | (page ? MAP_FIXED : 0), file, 0);
  }
}

static void take_page(void) {
  if (!strcmp(removal, "free")) free(page);
  if (!strcmp(removal, "unmap")) raw(SYS_munmap, (long)page, PAGE, 0, 0);
  if (!strcmp(removal, "protect")) raw(SYS_mprotect, (long)page, PAGE, PROT_NONE, 0);
  if (!strcmp(removal, "truncate") && ftruncate(file, 0)) exit(2);
}

static void *flicker(void *unused) {
  while (!is_done) {
    mprotect(page, PAGE, PROT_NONE);
    mprotect(page, PAGE, PROT_READ);
  }
  return unused;
}

static void *send_signals(void *target) {
  for (; !is_done; usleep(50)) pthread_kill(*(pthread_t *)target, SIGSEGV);
  return NULL;
}

static void on_fault(int number, siginfo_t *info, void *context) {
  (void)context;
  if (info->si_code == SI_TKILL && !strcmp(signals, "sent")) return;
  handled++;
  printf("signal %d, code %d, at %d, blocked %d\n", number, info->si_code,
         info->si_addr == (void *)8, is_blocked(number));
  if (!is_done) exit(3);
  if (strcmp(signals, "once")) siglongjmp(escape, 1);
}

static void arrange(int number) {
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, old;
  sigset_t set = only(number);
  if (!strcmp(signals, "once")) action.sa_flags |= SA_RESETHAND | SA_NODEFER;
  if (!strcmp(signals, "ignore")) action.sa_handler = SIG_IGN;
  long none[4] = {0};
  if (!strcmp(signals, "block")) {
    pthread_sigmask(SIG_BLOCK, &set, NULL);
  } else if (!strcmp(signals, "syscall")) {
    syscall(SYS_rt_sigaction, number, none, NULL, 8);
  } else if (!strcmp(signals, "inline")) {
    raw(SYS_rt_sigaction, number, (long)none, 0, 8);
    burn(300);
  } else if (strcmp(signals, "default")) {
    sigaction(number, &action, &old);
    SHOW(old.sa_handler == SIG_DFL);
  }
  sigaction(number, NULL, &old);
  printf("handler %d, flags %x\n", old.sa_sigaction == on_fault, old.sa_flags);
}

static int baited(lua_State *L) {
  (void)L;
  pthread_t helper, self = pthread_self();
  int is_raced = !strcmp(removal, "race"), is_sent = !strcmp(signals, "sent");
  give_page();
  spin_over(page, 5e7);
  arrange(SIGSEGV);
  arrange(SIGBUS);
  if (is_raced || is_sent) pthread_create(&helper, NULL, is_raced ? flicker : send_signals, &self);
  for (int turn = 0; turn < 20; turn++) {
    spin_over(page, 3e6);
    take_page();
    spin_over(page, 3e6);
    if (!strcmp(removal, "unmap")) page = NULL;
    if (!is_raced) give_page();
  }
  is_done = 1;
  if (is_raced || is_sent) pthread_join(helper, NULL);
  return 0;
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  setvbuf(stdout, NULL, _IONBF, 0);
  signals = argv[1];
  removal = argv[2];
  mallopt(M_MMAP_THRESHOLD, LARGE / 2);
  file = open("page", O_RDWR | O_CREAT, 0600);
  void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *(void **)&spin_over = memcpy(code, BAIT, sizeof BAIT);
  __builtin___clear_cache(code, (char *)code + sizeof BAIT);
  lua_State *L = new_vm();
  lua_register(L, "baited", baited);
  run(L, "local function caller() baited() end caller()");
  puts("survived");
  if (!sigsetjmp(escape, 1)) {
    if (!strcmp(argv[3], "null")) *(volatile char *)(long)(4 + argc) = 0;
    if (!strcmp(argv[3], "wild")) *(volatile char *)((long)argc << 60) = 0;
    if (!strcmp(argv[3], "kill")) kill(getpid(), SIGSEGV);
    if (!strcmp(argv[3], "bus") && !ftruncate(file, 0)) SHOW(*(volatile char *)page);
  }
  SHOW(handled);
  return 0;
}
