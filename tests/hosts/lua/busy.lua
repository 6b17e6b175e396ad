-- Spends CPU time in `spin` and memory in `allocate`.
-- usage: busy.lua [seconds]
local seconds = tonumber(arg and arg[1]) or 0.2

local function spin()
  local deadline, x = os.clock() + seconds, 1
  repeat
    for i = 1, 20000 do x = (x * 31 + i) % 1000003 end
  until os.clock() > deadline
  return x
end

local function allocate()
  local last = { false }
  for _ = 1, 200000 do last[1] = {} end
  return last
end
jit.off(allocate)

spin()
allocate()
io.write("done\n")
