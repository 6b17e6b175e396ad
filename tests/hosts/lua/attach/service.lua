-- A Tarantool whose fibers, procedures and hot loop are all there before it is ready.
local fiber = require("fiber")
local connection = require("net.box").connect(dofile("instance.lua"))

-- Its chunk is collected, and a tail call leaves no variable to name `grind` by.
package.loaded.module = assert(loadstring([[
  local function grind(count)
    local sum = 0
    for i = 1, count do sum = (sum * 31 + i) % 1000003 end
    return sum
  end
  return function(count) return grind(count) end
]], "@module.lua"))()

rawset(_G, "heavy", function() return (package.loaded.module(9e5)) end)
rawset(_G, "light", function()
  fiber.sleep(0.002)
  return #string.rep("x", 1e5 + math.random(1e4))
end)

local function serve()
  connection:call("heavy")
  connection:call("light")
end

fiber.create(function()
  fiber.self():name("janitor")
  while true do
    package.loaded.module(1e5)
    fiber.sleep(0.005)
  end
end)
for _ = 1, 10 do
  serve()
end
collectgarbage()
io.stdout:write("ready\n")
io.stdout:flush()
while true do
  serve()
end
