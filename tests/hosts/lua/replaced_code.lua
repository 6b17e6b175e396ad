-- Loads, runs and drops one chunk after another, so that their addresses and trace numbers are
-- reused. Generation N runs beneath N frames of `descend`, which tells whose name is due.
-- usage: replaced_code.lua GENERATIONS
local template = [[
local function work_%02d()
  local deadline, x, block = os.clock() + 0.04, 1, {}
  repeat
    for i = 1, 20000 do x = (x * 31 + i) %% 1000003 end
  until os.clock() > deadline
  return block
end
return work_%02d
]]

local function descend(depth, work)
  if depth == 1 then work() else descend(depth - 1, work) end
end
jit.off(descend)

local alive = setmetatable({}, { __mode = "v" })

local function run(generation)
  local source = template:format(generation, generation)
  local work = assert(loadstring(source, ("@generation_%02d.lua"):format(generation)))()
  alive[1] = work
  descend(generation, work)
end

for generation = 1, tonumber(arg[1]) do
  run(generation)
  if generation % 2 == 0 and jit.status() then jit.flush() end
  collectgarbage()
  collectgarbage()
  assert(alive[1] == nil, "the chunk must be collected")
end
