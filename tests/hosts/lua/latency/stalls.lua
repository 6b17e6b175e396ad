-- Beside two busy fibers, a janitor computes, blocks and collects, twice each.
-- Prints the microseconds of each stall.
local clock, ffi, fiber = require("clock"), require("ffi"), require("fiber")
ffi.cdef("int poll(void *, unsigned long, int);")
-- Tarantool 3 has a timer of its own, which would interrupt the calls.
ffi.cdef("unsigned alarm(unsigned);")
ffi.C.alarm(0)

local function sweep()
  local stop, sum = clock.monotonic() + 0.2, 0
  while clock.monotonic() < stop do
    for i = 1, 1e4 do sum = sum + math.sin(i) end
  end
  return sum
end

local function legacy_dns()
  assert(ffi.C.poll(nil, 0, 200) == 0)
end

local function cron()
  local stop = clock.monotonic() + 0.2
  while clock.monotonic() < stop do collectgarbage() end
end

for _ = 1, 2 do
  fiber.create(function()
    while true do
      require("json").encode({ 1, "abc", { x = 2 } })
      fiber.sleep(0.001)
    end
  end)
end

fiber.name("janitor")
for _, stall in ipairs({ sweep, legacy_dns, cron, sweep, legacy_dns, cron }) do
  fiber.sleep(0.15)
  local started = clock.monotonic()
  stall()
  print(math.floor((clock.monotonic() - started) * 1e6))
end
fiber.sleep(0.01)
os.exit(0)
