-- Loads a module by a relative name in another folder, and leaves before any recording starts.
local ffi = require("ffi")
ffi.cdef("int chdir(const char *); int fork(void); int waitpid(int, int *, int);")
local ljprof = require("ljprof")

assert(ffi.C.chdir("app") == 0)
local work = dofile("m.lua")
assert(ffi.C.chdir("..") == 0)

local child = ffi.C.fork()
assert(ljprof.start())
work()
assert(ljprof.stop())
assert(child == 0 or ffi.C.waitpid(child, nil, 0) == child)
os.exit(0)
