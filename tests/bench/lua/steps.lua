-- Takes one kind of small step, many times.
-- usage: steps.lua STEP COUNT
local kept = {} -- luacheck: ignore 241 (it keeps the work from being optimized away)
local steps = {}

function steps.allocation()
  kept[1] = {}
end

function steps.load()
  kept[1] = loadstring("local function twice(n) return 2 * n end return twice")
end

local function sum(count)
  local total = 0
  for i = 1, count do total = total + i % 7 end
  return total
end

function steps.trace()
  jit.flush(sum)
  kept[1] = sum(200)
end

local step = steps[arg[1]]
jit.off(step)
for _ = 1, tonumber(arg[2]) do step() end
os.exit(0)
