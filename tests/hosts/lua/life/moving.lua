-- Leaves its folder, its environment and, if it is root, its user; and then forks.
local common = require("common")
local ffi = require("ffi")
ffi.cdef("int chdir(const char *); int clearenv(void); int getuid(void); int setuid(int);")
ffi.cdef("int chmod(const char *, int);")

assert(ffi.C.chmod("out", tonumber(arg[1], 8)) == 0)
assert(ffi.C.chdir("elsewhere") == 0 and ffi.C.clearenv() == 0)
assert(ffi.C.getuid() ~= 0 or ffi.C.setuid(65534) == 0)
common.work_as("parent")
common.fork(function() common.work_as("child") end)
print(ffi.C.getuid())
