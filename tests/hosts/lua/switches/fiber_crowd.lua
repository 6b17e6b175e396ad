-- 20,000 of Tarantool's fibers, which do little but yield.
local fiber = require("fiber")
local running = 20000

local function yielder()
  for _ = 1, 20 do fiber.yield() end
  running = running - 1
end

for _ = 1, running do fiber.create(yielder) end
while running > 0 do fiber.sleep(0) end
os.exit(0)
