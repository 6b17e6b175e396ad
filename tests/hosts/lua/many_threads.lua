-- For sysbench, each of whose threads calls `event` in a loop.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")
local kept = {}

function _G.event()
  if not kept[1] then
    -- They start one at a time, and busy ones would hold up the rest.
    ffi.C.usleep(1e6)
    io.write("ready\n")
    io.flush()
  end
  for i = 1, 1000 do kept[1] = { i, tostring(i) } end
end
