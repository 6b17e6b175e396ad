-- Does little but go from C to Lua and back: in nested FFI callbacks, and in `table.sort`.
local ffi = require("ffi")
ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const int *, const int *));")

local function sort(count, callback)
  local numbers = ffi.new("int[?]", count)
  for i = 0, count - 1 do numbers[i] = i * 7919 % 2003 end
  ffi.C.qsort(numbers, count, 4, callback)
end
jit.off(sort)

local function inner(a, b) return a[0] - b[0] end
local inner_callback = ffi.cast("int (*)(const int *, const int *)", inner)
local function outer(a, b)
  sort(50, inner_callback)
  return a[0] - b[0]
end
local outer_callback = ffi.cast("int (*)(const int *, const int *)", outer)

local function less(a, b) return a < b end
local function sort_table()
  local numbers = {}
  for i = 1, 1000 do numbers[i] = i * 7919 % 2003 end
  table.sort(numbers, less)
end

local stop = os.clock() + (tonumber(arg[1]) or 0.5)
repeat
  sort(10, outer_callback)
  sort_table()
until os.clock() > stop
