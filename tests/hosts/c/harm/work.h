/* Work under a name of the caller's choice. */
#include "../embedding.h"

static inline void work_as(lua_State *L, const char *name) {
  char source[256];
  snprintf(source, sizeof source, "local function %s() " SPIN " end %s()", name, name);
  run(L, source);
}

#define CHECK(call)   \
  do {                \
    if ((call) < 0) { \
      perror(#call);  \
      exit(1);        \
    }                 \
  } while (0)
