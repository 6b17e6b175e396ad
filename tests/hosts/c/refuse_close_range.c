/* Runs a command with close_range refused, as an older container's seccomp profile does. */
#define REFUSED SYS_close_range
#include "refuse_perf.c"
