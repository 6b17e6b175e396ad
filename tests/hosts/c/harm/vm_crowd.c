/* Arguments: how many VMs are open at once, and how many rounds of garbage each makes.
 * Prints its resident KiB with all of them open, and then with all closed. */
#include "../embedding.h"

static void print_resident(void) {
  char line[256];
  long kib = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmRSS: %ld", &kib);
  fclose(status);
  printf("%ld\n", kib);
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  int vms = atoi(arguments[1]), rounds = atoi(arguments[2]);
  lua_State **states = calloc(vms, sizeof *states);
  for (int i = 0; i < vms; i++) {
    states[i] = new_vm();
    run(states[i], "function handle() for i = 1, 4000 do G = {i, i, i, i, x = i, y = i} end end");
  }
  for (int round = 0; round < rounds; round++) {
    for (int i = 0; i < vms; i++) {
      lua_getglobal(states[i], "handle");
      lua_call(states[i], 0, 0);
    }
  }
  print_resident();
  for (int i = 0; i < vms; i++) lua_close(states[i]);
  print_resident();
  return 0;
}
