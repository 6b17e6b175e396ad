-- Blocks its thread in three ways, and yields from a generator. Prints each one's microseconds.
local ffi = require("ffi")
ffi.cdef("int poll(void *, unsigned long, int); int clock_gettime(int, long *);")
-- Tarantool 3 has a timer of its own, which would interrupt the calls.
ffi.cdef("unsigned alarm(unsigned);")
ffi.C.alarm(0)
local time = ffi.new("long[2]")
local function micros()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) * 1e6 + tonumber(time[1]) / 1e3
end

local function shell()
  if vim then vim.fn.system("sleep 0.5") else os.execute("sleep 0.5") end
end

local function one_call()
  assert(ffi.C.poll(nil, 0, 500) == 0)
end

local function compiled_calls()
  for _ = 1, 400 do assert(ffi.C.poll(nil, 0, 2) == 0) end
end

local generator = coroutine.wrap(function()
  while true do coroutine.yield() end
end)
for _, block in ipairs({ shell, one_call, compiled_calls }) do
  generator()
  local started = micros()
  block()
  io.stdout:write(math.floor(micros() - started), "\n")
end
