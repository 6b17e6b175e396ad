-- Works, loads code and loads a library on Tarantool's smallest fiber stack.
local common = require("common")
local ffi = require("ffi")
ffi.cdef([[
  void *dlopen(const char *, int); int dlclose(void *);
]])
local on_small_stack = require("small_stack")

on_small_stack(function()
  -- The JIT compiler needs more stack than this by itself.
  jit.off()
  common.work_as("cramped", 0.3)
  assert(ffi.C.dlclose(ffi.C.dlopen("libanl.so.1", 1)) == 0)
  assert(not pcall(error, "unwinding"))
  print("done")
end)
