-- checkout waits for a lock, which refresh_rates holds over a call of 150 ms. A hundred consumers
-- only idle. Prints the microseconds that checkout has waited.
local clock, fiber = require("clock"), require("fiber")
local connection = require("net.box").connect(require("instance"))
local lock, waited = fiber.channel(1), 0

rawset(_G, "slow_rates", function() fiber.sleep(0.15) end)
local function refresh_rates()
  lock:put(true)
  connection:call("slow_rates")
  lock:get()
end

local function checkout()
  local started = clock.monotonic()
  lock:put(true)
  waited = waited + clock.monotonic() - started
  lock:get()
end
rawset(_G, "checkout", checkout)

local function consumer() fiber.channel():get() end
for _ = 1, 100 do fiber.create(consumer) end

local stop = clock.monotonic() + 2.5
local function repeatedly(work, pause)
  local worker = fiber.new(function()
    while clock.monotonic() < stop do
      work()
      fiber.sleep(pause)
    end
  end)
  worker:set_joinable(true)
  return worker
end
local workers = { repeatedly(refresh_rates, 0.5) }
for _ = 1, 8 do
  workers[#workers + 1] = repeatedly(function() connection:call("checkout") end, 0.01)
end
for _, worker in ipairs(workers) do assert(worker:join()) end
print(math.floor(waited * 1e6))
-- With `os.exit`, Tarantool 3 would first end every wait.
require("ffi").cdef("void exit(int);")
require("ffi").C.exit(0)
