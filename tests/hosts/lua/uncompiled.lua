-- Loops that the JIT compiler gives up on, each for another reason, beside one that it compiles.
local has_ffi, ffi = pcall(require, "ffi")
local sink

local function with_closure(rounds)
  for i = 1, rounds do
    sink = function() return i end
  end
end

local function around_closure(rounds)
  local sum = 0
  for _ = 1, rounds / 100 do
    with_closure(100)
    sum = sum + 1
  end
  return sum
end

local function compiled(rounds)
  local sum = 0
  for i = 1, rounds * 100 do
    sum = sum + i % 7
  end
  return sum
end

local function switched_off(rounds)
  local sum = 0
  for i = 1, rounds * 10 do
    sum = sum + i % 7
  end
  return sum
end
jit.off(switched_off)

local function calls_switched_off(rounds)
  for _ = 1, rounds do
    switched_off(0)
  end
end

local function with_varargs(rounds, ...)
  for _ = 1, rounds do
    sink = { ... }
  end
end

local function with_odd_argument(rounds)
  for _ = 1, rounds / 100 do
    sink = pcall(math.floor, sink)
  end
end

local function with_struct_by_value(rounds)
  for i = 1, rounds do
    sink = ffi.C.div(i, 7)
  end
end

local function with_pattern(rounds)
  for _ = 1, rounds do
    sink = ("a,b"):gsub(",", ";")
  end
end

if has_ffi then
  ffi.cdef("typedef struct { int quot, rem; } div_t; div_t div(int, int);")
end

if arg[1] == "verbose" then
  require("jit.v").on("verbose.txt")
end
for _, loop in ipairs({
  with_closure, around_closure, compiled, calls_switched_off, switched_off, with_varargs,
  with_odd_argument, with_pattern, has_ffi and with_struct_by_value or nil,
}) do
  -- This resets the hot counters, which code shares by address. If `switched_off` got hot before
  -- its caller's loop did, LuaJIT would only ever call it blacklisted.
  jit.opt.start("hotloop=56")
  local started = os.clock()
  repeat
    loop(100000, 1, 2)
  until os.clock() > started + 0.1
end
if arg[1] == "verbose" then
  require("jit.v").off()
end
