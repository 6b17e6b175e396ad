/* Lua C functions that throw, and catch it themselves or leave that to LuaJIT. */
#include <stdexcept>

static volatile long sink;

struct Counted {
  ~Counted() { sink = sink + 1; }
};

extern "C" __attribute__((noipa)) void thrower() {
  Counted counted;
  throw std::runtime_error("no");
}

extern "C" int caught() {
  try {
    thrower();
  } catch (const std::exception &) {
    sink = 0;
  }
  return 0;
}

extern "C" int uncaught() {
  Counted counted;
  thrower();
  return 0;
}
