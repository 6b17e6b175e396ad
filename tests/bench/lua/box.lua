-- Two hundred Tarantool fibers that read and write a space, and yield between requests.
local fiber = require("fiber")
local json = require("json")

-- A build without the feedback daemon refuses its option.
local feedback = box.internal.feedback_daemon and false
box.cfg({ wal_mode = "none", log_level = 1, feedback_enabled = feedback })
local accounts = box.schema.space.create("accounts")
accounts:create_index("id")

local function deposit(id, amount)
  local account = accounts:get(id) or accounts:insert({ id, 0, "user-" .. id })
  accounts:replace({ id, account[2] + amount, account[3] })
  return json.encode({ id = id, balance = account[2] + amount })
end

local function client(number, done)
  for request = 1, 1000 do
    deposit((number * 7919 + request * 31) % 20000, 1)
    fiber.yield()
  end
  done:put(true)
end

local done = fiber.channel()
for number = 1, 200 do
  fiber.new(client, number, done)
end
for _ = 1, 200 do
  done:get()
end

local total = 0
for _, account in accounts:pairs() do
  total = total + account[2]
end
print(total)
