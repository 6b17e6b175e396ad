-- A Tarantool service whose `checkout` is slow, though the CPU is idle. It calls itself for four
-- seconds. docs/latency.md finds out why.
local fiber, fio = require("fiber"), require("fio")

local folder = fio.tempdir()
local uri = "unix/:" .. folder .. "/socket"
box.cfg({
  memtx_dir = folder, wal_dir = folder, vinyl_dir = folder, listen = uri, log_level = 1,
  feedback_enabled = box.internal.feedback_daemon and false,
})
box.schema.user.grant("guest", "super")
local orders = box.schema.space.create("orders")
orders:create_index("id", { sequence = true })
local connection, lock = require("net.box").connect(uri), fiber.channel(1)

local function checkout(item)
  lock:put(true)
  lock:get()
  orders:insert({ box.NULL, item })
end

local function refresh_rates()
  lock:put(true)
  connection:call("fetch_rates")
  lock:get()
end

local function export_orders()
  os.execute("sleep 0.1")
end

rawset(_G, "checkout", checkout)
rawset(_G, "fetch_rates", function() fiber.sleep(0.15) end)

local function every(seconds, name, work)
  fiber.new(function()
    while true do
      fiber.sleep(seconds)
      work()
    end
  end):name(name)
end

every(0.5, "rates", refresh_rates)
every(1.7, "export", export_orders)
for _ = 1, 8 do
  every(0.02, "customer", function() connection:call("checkout", { "tea" }) end)
end
fiber.sleep(4)
fio.rmtree(folder)
os.exit(0)
