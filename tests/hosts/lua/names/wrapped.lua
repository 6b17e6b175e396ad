-- Closures of one wrapper, called by C. Only `api.export` and `unlisted` spin, and as long as each
-- other. Each round, the closure of weight N allocates N blocks of 8,000 bytes.
local new_table = require("table.new")
local relay = require("relay")

local function work(blocks, spins)
  for _ = 1, blocks do _G.kept = new_table(1000, 0) end
  local x = 0
  for i = 1, spins do x = x + math.sin(i) end
  return x
end

local function guarded(blocks, spins)
  return function()
    work(blocks, spins)
    -- The wrapper is then also beyond a C frame.
    string.gsub("x", "x", function() work(blocks, 0) end)
  end
end

local api = { ping = guarded(1, 0), login = guarded(2, 0), export = guarded(3, 1e5) }
api.v2 = { health = guarded(4, 0) }
_G.api = api
local unlisted = guarded(5, 1e5)
local procedures = { unlisted, api.ping, api.login, api.export, api.v2.health }
for _ = 1, 100 do
  for _, procedure in ipairs(procedures) do relay(procedure) end
end

-- Each of these is likely to get the address of the last.
for number = 1, 5 do
  local name = "job" .. number
  api[name] = guarded(number, 0)
  for _ = 1, 100 do relay(api[name]) end
  api[name] = nil
  collectgarbage()
  collectgarbage()
end

-- `first` is gone from the stack by the time that the work is done.
local function stage(blocks, next_stage)
  return function()
    if next_stage then return next_stage() end
    work(blocks, 0)
  end
end
local first = stage(0, stage(100))
first()
