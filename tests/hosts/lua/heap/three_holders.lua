-- One line makes every request, and a cache, listeners and forgotten fibers each keep some.
-- It pauses with all three, and again after releasing each.
local pause = dofile("pause.lua")
local json, fiber = require("json"), require("fiber")
local body = json.encode({
  user = "u",
  roles = { "a", "b", "c" },
  blob = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 },
  note = ("n"):rep(100),
})
local sessions, listeners = {}, {} -- luacheck: ignore 241

local function parse(text)
  local request = json.decode(text)
  return request
end

local function remember(key, request)
  sessions[key] = request
end

local function watch(request)
  listeners[#listeners + 1] = function() return request end
end

local function notify(request)
  local channel = fiber.channel()
  fiber.create(function()
    channel:get()
    return request
  end):name("forgotten")
end

local function handle(number)
  local request = parse(body)
  if number % 10 == 0 then remember(number, request) end
  if number % 25 == 1 then watch(request) end
  if number % 100 == 2 then notify(request) end
end

for number = 1, 200000 do
  handle(number)
end
-- It makes a table for each fiber, which are not to be counted.
local function cancel_all()
  for id, facts in pairs(fiber.info({ backtrace = false })) do
    if facts.name == "forgotten" then
      fiber.kill(id)
    end
  end
  fiber.sleep(0.1)
end

pause()
sessions = {}
pause()
listeners = {}
pause()
require("log").level(1)
cancel_all()
pause()
os.exit(0)
