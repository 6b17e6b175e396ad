-- Runs every kind of recording at once, with refused starts and a library loaded midway.
local ljprof = require("ljprof")
jit.off()
local kept = {}
for i = 1, 600 do kept[i] = false end

local function keep(from)
  for i = from, from + 299 do kept[i] = {} end
  local deadline = os.clock() + 0.1
  while os.clock() < deadline do
    for _ = 1, 1e5 do kept[1] = kept[1] end
  end
end

local function wait_for_bytes(path)
  local file = assert(io.open(path))
  repeat until file:seek("end") > 0
  file:close()
end

assert(ljprof.start({ out = "script.capture", mem_interval = "all" }))
assert(misc.memprof.start("memory.bin"))
assert(misc.sysprof.start({ mode = "C", interval = 1, path = "cpu.bin" }))
keep(1)
wait_for_bytes("memory.bin")
wait_for_bytes("cpu.bin")
assert(not misc.memprof.start("memory.bin"))
assert(not misc.sysprof.start({ mode = "C", path = "cpu.bin" }))
assert(not ljprof.start({ out = "script.capture" }))
keep(301)
kept.late = loadstring("return {}", "=late")()
kept.native = require("late_library")()
assert(misc.memprof.stop())
assert(misc.sysprof.stop())
assert(ljprof.stop())
print(misc.sysprof.report().samples)
io.stdout:flush()
-- No exit handler gets to complete the files.
require("ffi").cdef("void _exit(int)")
require("ffi").C._exit(0)
