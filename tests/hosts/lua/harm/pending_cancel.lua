-- Loads a library while its thread has a cancellation pending.
local ffi = require("ffi")
ffi.cdef([[
  unsigned long pthread_self(void);
  int pthread_cancel(unsigned long);
  int pthread_setcancelstate(int, int *);
  void *dlopen(const char *, int);
]])
local dlopen, set_cancel_state = ffi.C.dlopen, ffi.C.pthread_setcancelstate
ffi.C.pthread_cancel(ffi.C.pthread_self())
dlopen("libz.so.1", 2)
set_cancel_state(1, nil)
print("survived")
