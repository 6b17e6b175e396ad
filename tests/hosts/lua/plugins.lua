-- Loads two libraries in turn, mostly at one address, and gives the second three times the work.
local ffi = require("ffi")

ffi.cdef("void *dlopen(const char *, int); void *dlsym(void *, const char *); int dlclose(void *);")

local function run(path, name, seconds)
  local library = ffi.C.dlopen(path, 2)
  local work, started = ffi.cast("unsigned (*)(unsigned)", ffi.C.dlsym(library, name)), os.clock()
  repeat
    work(1000000)
  until os.clock() > started + seconds
  ffi.C.dlclose(library)
end

local function use_first() run(arg[1], "first", 0.05) end
local function use_second() run(arg[2], "second", 0.15) end

for _ = 1, 5 do
  use_first()
  use_second()
end
