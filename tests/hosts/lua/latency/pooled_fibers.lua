-- A procedure labels itself, and starts a fiber and a generator. Others then get its pool's fiber.
local fiber, ljprof = require("fiber"), require("ljprof")
local connection = require("net.box").connect(require("instance"))
local function make() return #string.rep("x", 1e5 + math.random(1e4)) end

local function after_yield() return (make()) end
local function in_child()
  fiber.sleep(0.001)
  return (make())
end
local function innocent() return (make()) end

local generator
rawset(_G, "labelled", function()
  ljprof.label("tenant", "acme")
  generator = coroutine.wrap(function()
    while true do coroutine.yield(innocent()) end
  end)
  fiber.new(in_child):name("child")
  fiber.sleep(0.003)
  return (after_yield())
end)
rawset(_G, "plain", function() return innocent() + generator() end)

for _ = 1, 20 do
  connection:call("labelled")
  connection:call("plain")
  connection:eval("return plain()")
end
os.exit(0)
