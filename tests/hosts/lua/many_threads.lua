-- For sysbench, each of whose threads calls `event` in a loop.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")
local kept = {}
-- A compiling thread takes locks of libgcc's and of the kernel's, and half of 200 can queue there
-- for seconds. These are all to be busy.
jit.off()

function _G.event()
  if not kept[1] then
    -- They start one at a time, and busy ones would hold up the rest.
    ffi.C.usleep(1e6)
    io.write("ready\n")
    io.flush()
  end
  for i = 1, 1000 do kept[1] = { i, tostring(i) } end
end
