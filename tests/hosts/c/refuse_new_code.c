/* Runs a command that can make no memory executable, as under systemd's MemoryDenyWriteExecute=. */
#include <sys/mman.h>

#define REFUSED SYS_mprotect
#define WITH_BITS PROT_EXEC
#include "refuse_perf.c"
