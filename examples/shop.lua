-- A small shop on Tarantool, with its own clients. It runs for a few seconds and cleans up.
-- It has two flaws for a profiler to find: `sign` is slow, and `audit` leaks.
-- usage: tarantool shop.lua [orders]
local fiber = require("fiber")
local fio = require("fio")
local json = require("json")
local net_box = require("net.box")

local ORDERS = tonumber(arg[1]) or 40000
local CLIENTS, PRODUCTS = 20, 500

local folder = fio.tempdir()
local socket = "unix/:" .. fio.pathjoin(folder, "shop.sock")
box.cfg({
  listen = socket,
  memtx_dir = folder,
  vinyl_dir = folder,
  wal_dir = folder,
  wal_mode = "none",
  log_level = 2,
  feedback_enabled = box.internal.feedback_daemon and false, -- some builds lack the option
})

local products = box.schema.space.create("products")
products:create_index("primary")
local orders = box.schema.space.create("orders")
orders:create_index("primary", { sequence = true })
for id = 1, PRODUCTS do
  products:insert({ id, "product-" .. id, 100 + id * 37 % 900 })
end

local function price(cart)
  local lines, total = {}, 0
  for i, item in ipairs(cart) do
    local product = products:get(item.product)
    lines[i] = { name = product[2], count = item.count, cost = product[3] * item.count }
    total = total + lines[i].cost
  end
  return { lines = lines, total = total }
end

local function sign(text)
  local signature = 0
  for _ = 1, 16 do
    for i = 1, #text do
      signature = (signature * 31 + text:byte(i)) % 1000003
    end
  end
  return signature
end

-- Nothing ever trims this.
local audit_trail = {}
local function audit(order_id, customer)
  audit_trail[#audit_trail + 1] = { order = order_id, note = customer .. " placed " .. order_id }
end

-- luacheck: globals shop
shop = {}

function shop.place_order(customer, cart)
  local receipt = json.encode(price(cart))
  local order = orders:insert({ box.NULL, customer, receipt, sign(receipt) })
  audit(order[1], customer)
  return order[1]
end

box.schema.func.create("shop.place_order", { setuid = true })
box.schema.user.grant("guest", "execute", "function", "shop.place_order")

local function fill_cart(seed)
  local cart = {}
  for i = 1, 1 + seed % 5 do
    cart[i] = { product = 1 + seed * i % PRODUCTS, count = i }
  end
  return cart
end

local connection = net_box.connect(socket)

local function client(first)
  for n = first, ORDERS, CLIENTS do
    connection:call("shop.place_order", { "customer-" .. n % 1000, fill_cart(n) })
  end
end

local clients = {}
for i = 1, CLIENTS do
  clients[i] = fiber.new(client, i)
  clients[i]:set_joinable(true)
end
for _, each in ipairs(clients) do
  assert(each:join())
end

print(("%d orders placed"):format(orders:count()))
connection:close()
fio.rmtree(folder)
os.exit(0)
