-- A preallocated table, 100 new strings and a full collection. The tests know the line numbers.
local new_table = require("table.new")

local function payload()
  local strings = new_table(100, 0)
  for i = 1, 100 do
    strings[i] = tostring(i + 7340000)
  end
end

local function make_room()
  local strings = {}
  for i = 1, 100 do strings[i] = tostring(i + 9990000) end
  return select("#", unpack(strings))
end

jit.off()
jit.flush()
for _ = 1, 20 do collectgarbage() end
make_room()
collectgarbage()
if arg[1] == "jit" then
  jit.on()
end
collectgarbage("stop")
assert(misc.memprof.start())
payload()
collectgarbage()
assert(misc.memprof.stop())
