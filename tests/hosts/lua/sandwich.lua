-- Lua calls C, which calls Lua: through a module, and through the FFI.
local ffi = require("ffi")
local relay = require("relay")

ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const void *, const void *));")

local function spin(rounds)
  local sum = 0
  for i = 1, rounds do
    sum = sum + i % 7
  end
  return sum
end

local function relayed()
  spin(10000)
end

local function through_module()
  relay(relayed)
end

local function compare()
  spin(2000)
  return 0
end

local callback = ffi.cast("int (*)(const void *, const void *)", compare)
local numbers = ffi.new("int[8]")
local function through_ffi()
  ffi.C.qsort(numbers, 8, 4, callback)
end
jit.off(through_ffi)

repeat
  through_module()
  through_ffi()
until os.clock() > 1
