/* A library that is loaded and unloaded. Each build gets its own PLUGIN name for its function. */
#ifndef PLUGIN
#define PLUGIN plugin
#endif

unsigned PLUGIN(unsigned rounds) {
  volatile unsigned sum = 0;
  for (unsigned i = 0; i < rounds; i++) {
    sum += i * 31;
  }
  return sum;
}
