-- Does little but switch between coroutines, in each way that Lua has.
local function yielder()
  while true do coroutine.yield(1, 2) end
end
local function brief(...) return ... end

local function consume()
  local created, wrapped = coroutine.create(yielder), coroutine.wrap(yielder)
  for _ = 1, 1000 do
    for _ = 1, 20 do
      coroutine.resume(created, 1)
      wrapped()
    end
    coroutine.wrap(brief)(1, 2, 3)
  end
end

local stop = os.clock() + 0.5
repeat consume() until os.clock() > stop
