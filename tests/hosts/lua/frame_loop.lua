-- Frames of a fixed CPU time: `first` takes a quarter of each, and `second` the rest.
-- usage: frame_loop.lua MILLISECONDS FRAMES
local period, frames = tonumber(arg[1]) / 1000, tonumber(arg[2])
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")
local THREAD_CPU, time = 3, ffi.new("long[2]")

local function now()
  ffi.C.clock_gettime(THREAD_CPU, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function first(stop)
  while now() < stop do for _ = 1, 5000 do end end
end

local function second(stop)
  while now() < stop do for _ = 1, 5000 do end end
end

jit.off()
local start = now()
for frame = 0, frames - 1 do
  first(start + (frame + 0.25) * period)
  second(start + (frame + 1) * period)
end
