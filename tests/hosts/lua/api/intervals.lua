-- Spins for so many seconds, and prints the samples and the thread's CPU time in intervals.
local interval, seconds, mode = tonumber(arg[1]), tonumber(arg[2]), arg[3]
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *)")
local CLOCK_THREAD_CPUTIME_ID, time = 3, ffi.new("long[2]")

local function clock()
  ffi.C.clock_gettime(CLOCK_THREAD_CPUTIME_ID, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function leaf()
  local sum = 0
  for i = 1, 1e5 do sum = sum + i % 7 end
  return sum
end

local function spin(deadline)
  while clock() < deadline do leaf() end
end

jit.off()
assert(misc.sysprof.start({ mode = mode, interval = interval }))
local started = clock()
spin(started + seconds)
local spent = clock() - started
assert(misc.sysprof.stop())
print(misc.sysprof.report().samples .. " " .. spent * 1000 / interval)
