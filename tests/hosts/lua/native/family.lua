-- Has each way to allocate leak from one function, and give all back in another.
-- usage: family.lua LIBRARY
local ffi = require("ffi")
ffi.cdef("void use_every_way(void); void leak_on_threads(void); void fail_to_allocate(void);")
local library = ffi.load(arg[1])

local function caller()
  library.use_every_way()
  library.leak_on_threads()
  library.fail_to_allocate()
  print("done")
end
caller()
