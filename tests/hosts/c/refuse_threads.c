/* A library, since ljprof stands in front of the C library, and calls what comes after itself. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

int refuses_threads;

int pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*body)(void *), void *with) {
  __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
  return refuses_threads ? EAGAIN : real(thread, how, body, with);
}
