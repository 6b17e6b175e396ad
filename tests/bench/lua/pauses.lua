-- Fills 200 MB with small blocks, and prints the longest gap between two of them, in ms.
-- The collector is stopped, since its own pauses would hide ours.
-- usage: pauses.lua [toggle]
local ffi = require("ffi")

ffi.cdef([[
  struct timespec { long seconds, nanos; };
  int clock_gettime(int, struct timespec *);
  int raise(int);
  int __libc_current_sigrtmin(void);
]])

local MONOTONIC = 1
local time = ffi.new("struct timespec")
local function now()
  ffi.C.clock_gettime(MONOTONIC, time)
  return tonumber(time.seconds) * 1e3 + tonumber(time.nanos) / 1e6
end

collectgarbage("stop")
local chain, longest, last = nil, 0, now()
local next_toggle = arg[1] and last or math.huge
while collectgarbage("count") < 200 * 1024 do
  chain = { chain }
  if last >= next_toggle then
    ffi.C.raise(ffi.C.__libc_current_sigrtmin() + 4)
    next_toggle = last + 100
  end
  local before = last
  last = now()
  longest = math.max(longest, last - before)
end
print(longest)
