-- Between two signals, goes through each kind of code once. A tracer steps through that.
local ffi = require("ffi")
ffi.cdef("int raise(int); int access(const char *, int); int abs(int);")
local SIGURG, SIGWINCH = 23, 28
local raise, abs = ffi.C.raise, ffi.C.abs

-- Each has a bytecode of its own, and so instructions that the tracer has not come to before.
local function leaf(n) return n % 7 + 1 end
local function double(n) return n * 2 end
local function negate(n) return -n end
local function halve(n) return n / 2 end
local object = setmetatable({}, { __index = function(_, key) return double(key) + 0 end })

local function interpreted(n)
  local sum = 0
  for i = 1, n do sum = sum + leaf(i) + object[i] end
  return sum
end

local function compiled(n)
  local sum = 0
  for i = 1, n do sum = sum + leaf(i) + abs(-i) end
  return sum
end

local function less(a, b) return a < b end
local function calls_c(n)
  table.sort({ n, 2 }, less)
  return n
end

local function protected(n) return select(2, pcall(negate, n)) + 0 end

local resume = coroutine.wrap(function(n)
  while true do n = coroutine.yield(halve(n)) end
end)
local function switches(n) return resume(n) + 0 end

local function stepped(n, signal)
  raise(signal)
  local sum = interpreted(n) + compiled(n) + calls_c(n) + protected(n) + switches(n)
  raise(signal)
  return sum
end

for _, f in ipairs({ interpreted, calls_c, protected, switches, stepped }) do jit.off(f) end

local function warm_up()
  compiled(500)
  stepped(3, SIGWINCH)
end
jit.off(warm_up)
warm_up()
collectgarbage("stop")
print("ready")
io.stdout:flush()
repeat until ffi.C.access("go", 0) == 0
stepped(3, SIGURG)
