/* Stands for a shared LuaJIT that has its own sysprof, and calls it through the PLT. */
#include "../../../include/lmisclib.h"

int luaM_sysprof_report(struct luam_Sysprof_Counters *counters) {
  counters->samples = 4242;
  return PROFILE_SUCCESS;
}

int own_samples(void) {
  struct luam_Sysprof_Counters counters = {0};
  luaM_sysprof_report(&counters);
  return counters.samples;
}
