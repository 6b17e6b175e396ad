-- Blocks SIGPROF behind the C library's back, if the argument is 1, and works.
local ffi = require("ffi")
ffi.cdef([[
  void *dlopen(const char *, int); void *dlsym(void *, const char *);
]])
local block = ffi.cast("int (*)(int, const uint64_t *, void *)",
  ffi.C.dlsym(ffi.C.dlopen("libc.so.6", 1), "sigprocmask"))
local function spin(seconds)
  local stop = os.clock() + seconds
  repeat for _ = 1, 1e6 do end until os.clock() > stop
end
local set = ffi.new("uint64_t[16]", { tonumber(arg[1]) > 0 and 2 ^ 26 or 0, 0 })
assert(block(0, set, nil) == 0)
spin(0.4)
