-- Records one function of three with `require("ljprof")`, and prints the capture's path.
local ljprof = require("ljprof")
jit.off()
local kept = {} -- luacheck: ignore 241
for i = 1, 50 do kept[i] = false end
local function before() kept[1] = {} end
local function during() for i = 1, 50 do kept[i] = {} end end
local function after() kept[1] = {} end

local function fails(text, errno, result, message, given_errno)
  assert(result == nil and message:find(text, 1, true) and given_errno == errno, message)
end

assert(ljprof.status().recording == false)
fails("profiler is not running", 22, ljprof.stop())
fails("bad option 'hz': expected a whole number", 22, ljprof.start({ hz = 0 }))
fails("bad option 'path': no such option; expected mode, out", 22, ljprof.start({ path = "x" }))
fails("bad option '1': no such option", 22, ljprof.start({ "cpu" }))
fails("bad option 'out': expected a string or a number", 22, ljprof.start({ out = {} }))
fails("no/such: No such file or directory", 2, ljprof.start({ out = "no/such" }))
assert(not pcall(ljprof.start, "cpu"))
assert(ljprof.start({ out = "/dev/full" }))
fails("/dev/full: No space left on device", 28, ljprof.stop())

before()
local path = assert(ljprof.start({ mode = "mem", mem_interval = "all", hz = 100 }))
fails("profiler is running already", 22, ljprof.start())
during()
local status = ljprof.status()
assert(status.recording and status.path == path and status.seconds > 0)
assert(status.memory_events >= 50 and status.samples == 0)
local stopped, last = ljprof.stop()
after()
assert(stopped == path and not last.recording and last.memory_events >= status.memory_events)
assert(last.dropped_samples == 0 and last.dropped_memory_events == 0)
assert(ljprof.status().recording == false)
print(path)
