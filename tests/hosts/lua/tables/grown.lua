-- A loop whose side traces are all compiled before any of its traces has a sample.
local kept = { false, false } -- luacheck: ignore 241 (it keeps the allocations from being sunk)

local function first(i) kept[1] = { i } end
local function second(i) kept[1] = { i } end
local function third(i) kept[1] = { i } end

local function run(rounds)
  for i = 1, rounds do
    -- Both are put off, and `late` is made only three side traces further on.
    local early = { i }
    local late = { i }
    if i > 300 and i % 2 == 0 then
      first(i)
      if i > 600 then
        kept[2] = late
        second(i)
      end
    elseif i > 900 then
      kept[2] = early
      third(i)
    end
  end
end

-- A step of the collector leaves the trace, and the interpreter then makes both tables.
collectgarbage("stop")
run(5000)
run(5000)
assert(require("ljprof").start({ mem_interval = "all" }))
run(40000)
