-- Two fibers take turns, each yielding inside C and working there when it is back.
-- Prints for each: its name, its CPU seconds in C and in Lua, and the bytes that it allocated in C.
local fiber = require("fiber")
local yield_then_work = require("yielding")

local function work_in_lua(seconds)
  local started, x = os.clock(), 1
  repeat
    for i = 1, 20000 do x = (x * 31 + i) % 1000003 end
  until os.clock() - started > seconds
  return os.clock() - started
end

local function take_turns(name, seconds, bytes)
  local turns, in_c, in_lua = 20, 0, 0
  for _ = 1, turns do
    in_c = in_c + yield_then_work(seconds, bytes)
    in_lua = in_lua + work_in_lua(0.015)
  end
  io.write(("%s %f %f %d\n"):format(name, in_c, in_lua, turns * bytes))
end

-- Each does more than the other of one thing, so that a mix-up shows either way.
local function calculator() take_turns("calculator", 0.045, 100000) end
local function hoarder() take_turns("hoarder", 0.005, 900000) end

local fibers = { fiber.new(calculator), fiber.new(hoarder) }
for _, each in ipairs(fibers) do each:set_joinable(true) end
for _, each in ipairs(fibers) do assert(each:join()) end
