-- Ten thousand Tarantool fibers that each do a little and sleep.
local fiber, json = require("fiber"), require("json")

local function serve(number)
  local length = 0
  for item = 1, 20 do
    length = length + #json.encode({ id = number, item = item, tags = { "a", "b" } })
  end
  return length
end

local done = fiber.channel()
local function client(number)
  local length = 0
  for _ = 1, 10 do
    length = length + serve(number)
    fiber.sleep(0.001 * (1 + number % 50))
  end
  done:put(length)
end

for number = 1, 10000 do
  fiber.new(client, number)
end
local total = 0
for _ = 1, 10000 do
  total = total + done:get()
end
print(total)
