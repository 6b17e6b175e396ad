-- Labels change within a compiled loop, in which "heavy" costs three times what "light" does.
local ljprof, util = require("ljprof"), require("jit.util")
local function work(rounds)
  local sum = 0
  for i = 1, rounds do sum = sum + math.sin(i) end
  return sum
end

local loops = 0
local function double(number) return 2 * number end
jit.attach(function(what, trace)
  if what == "stop" and util.traceinfo(trace).linktype == "loop" then
    loops = loops + 1
  end
end, "trace")
for round = 1, 1e4 do
  ljprof.label("round", round)
  assert(ljprof.with_labels({ inner = round }, double, round) == 2 * round)
end
print(loops)

ljprof.label("round", nil)
for round = 1, 4000 do
  local is_heavy = round % 2 == 0
  ljprof.with_labels({ load = is_heavy and "heavy" or "light" }, work, is_heavy and 3e4 or 1e4)
end
