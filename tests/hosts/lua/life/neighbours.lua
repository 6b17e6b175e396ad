-- Runs another profiler or a hook beside ljprof, and prints counts that add up to what it saw.
-- The last line gives the milliseconds of CPU time that it ran for: the thread's and the process's.
-- usage: neighbours.lua TOOL STEP...
-- A step is `start` or `stop` for the tool, `toggle` for ljprof, or a name to work under.
local common = require("common")
local ffi = require("ffi")
ffi.cdef("int raise(int); int clock_gettime(int, long *);")
local RTMIN_4 = 38
-- These count the kernel's ticks, as ITIMER_PROF does. On a busy machine `os.clock` strays far.
local THREAD_TICKS, PROCESS_TICKS = -4, -8

local function milliseconds(clock)
  local time = ffi.new("long[2]")
  assert(ffi.C.clock_gettime(clock, time) == 0)
  return tonumber(time[0] * 1000 + time[1] / 1000000)
end

local count, tools = 0, {}
tools["jit.p"] = {
  start = function() require("jit.p").start("Fri10m0") end,
  stop = function() require("jit.p").stop() end,
}
tools.sysprof = {
  start = function() assert(misc.sysprof.start({ mode = "L", interval = 10, path = "s.bin" })) end,
  stop = function()
    assert(misc.sysprof.stop())
    count = misc.sysprof.report().samples
  end,
}
tools.memprof = {
  start = function() assert(misc.memprof.start("memprof.bin")) end,
  stop = function() assert(misc.memprof.stop()) end,
}
local function counted()
  local last = { false }
  for _ = 1, 1000 do last[1] = {} end
  return last
end
jit.off(counted)
tools.hook = {
  start = function()
    debug.sethook(function()
      if debug.getinfo(2, "f").func == counted then count = count + 1 end
    end, "l")
  end,
  stop = debug.sethook,
}

local toggles = 0
local function toggle()
  toggles = toggles + 1
  ffi.C.raise(RTMIN_4)
  repeat
    ffi.C.usleep(2000)
    local _, messages = common.read("log"):gsub("\n", "")
  until messages == toggles
end

local tool, thread_time, process_time = tools[arg[1]], 0, 0
for index = 2, #arg do
  local step = arg[index]
  if step == "toggle" then
    toggle()
  elseif tool[step] then
    tool[step]()
    thread_time = milliseconds(THREAD_TICKS) - thread_time
    process_time = milliseconds(PROCESS_TICKS) - process_time
  else
    common.work_as(step, 0.15)
    counted()
  end
end
print(count)
print(thread_time .. " " .. process_time)
os.exit(0)
