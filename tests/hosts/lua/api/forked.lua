-- The child has none of its parent's runs, and can have its own.
local ffi = require("ffi")
ffi.cdef("int fork(void); int waitpid(int, int *, int);")
local ljprof = require("ljprof")
jit.off()
local kept = {} -- luacheck: ignore 241
for i = 1, 70 do kept[i] = false end

assert(misc.memprof.start("parent.bin"))
assert(misc.sysprof.start({ mode = "C" }))
assert(ljprof.start({ out = "parent.capture" }))
local child = ffi.C.fork()
if child == 0 then
  for _, profiler in ipairs({ misc.memprof, misc.sysprof, ljprof }) do
    assert(select(2, profiler.stop()) == "profiler is not running")
  end
  assert(misc.memprof.start("child.bin"))
  for i = 1, 70 do kept[i] = {} end
  assert(misc.memprof.stop())
  os.exit(0)
end
local status = ffi.new("int[1]", -1)
assert(ffi.C.waitpid(child, status, 0) == child and status[0] == 0)
for i = 1, 30 do kept[i] = {} end
assert(misc.memprof.stop())
assert(misc.sysprof.stop())
assert(ljprof.stop())
