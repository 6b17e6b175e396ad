-- For sysbench, each of whose threads calls `event` in a loop.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")
local is_ready = false

local function work()
  for i = 1, 1000 do _G.kept = { i, tostring(i) } end
end

-- All 200 are to be busy. A thread that compiles or grows its heap takes the lock on the process's
-- mappings, and with no profiler too, half of them then queue there for seconds.
jit.off()
for _ = 1, 20 do work() end
collectgarbage("setpause", 110)

function _G.event()
  if not is_ready then
    is_ready = true
    -- They start one at a time, and busy ones would hold up the rest.
    ffi.C.usleep(1e6)
    io.write("ready\n")
    io.flush()
  end
  work()
end
