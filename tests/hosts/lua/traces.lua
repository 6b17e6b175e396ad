-- Compiles a few loops, and prints the shape of each trace.
-- Hot counters are shared by address, so only one of them runs at a time.
local util = require("jit.util")

local function arithmetic()
  local x = 1
  for i = 1, 2e7 do x = (x * 31 + i) % 1000003 end
  return x
end

local function allocating()
  local last = { false }
  for i = 1, 1e6 do last[1] = { i, "label-" .. i } end
  return last
end

local function double(x) return 2 * x end

local function with_side_trace()
  local sum = 0
  for i = 1, 1e7 do
    if i > 1000 then sum = sum + double(i) end
  end
  return sum
end

-- Turning the JIT on resets the counters that the host's own start-up has left.
jit.off()
jit.flush()
jit.on()
arithmetic()
allocating()
with_side_trace()
jit.off()

for number = 1, math.huge do
  local trace = util.traceinfo(number)
  if not trace then break end
  print(number, trace.linktype, trace.link, trace.nins, trace.nexit)
end
