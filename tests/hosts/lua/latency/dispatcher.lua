-- One nginx handler for every URI.
local ljprof = require("ljprof")
local function work(rounds)
  local sum = 0
  for i = 1, rounds * 1e4 do sum = sum + math.sin(i) end
  return sum
end
local function make() return #string.rep("x", 1e5 + math.random(1e4)) end

local function ask_backend()
  local socket = ngx.socket.tcp()
  assert(socket:connect("127.0.0.1", tonumber(ngx.var.server_port)))
  assert(socket:send("GET /slow HTTP/1.0\r\n\r\n"))
  return (assert(socket:receive("*a")))
end

local function doomed() ngx.sleep(1000) end
local function innocent() return (make()) end
local function in_light_thread()
  ngx.sleep(0.001)
  return (make())
end

local routes = {}
function routes.one() return work(10) end
function routes.three() return work(30) end
function routes.six() return work(60) end
function routes.slow() ngx.sleep(0.2) end
function routes.forever() ngx.sleep(1000) end
function routes.backend() return #ask_backend() end
function routes.plain()
  return innocent() + select(2, ngx.thread.wait(ngx.thread.spawn(innocent)))
end

function routes.killed()
  local thread = ngx.thread.spawn(doomed)
  ngx.sleep(0.02)
  assert(ngx.thread.kill(thread))
  ngx.sleep(0.5)
end

function routes.exit()
  ngx.thread.spawn(doomed)
  ngx.sleep(0.02)
  ngx.exit(204)
end

function routes.generator()
  local generator = coroutine.wrap(function()
    while true do coroutine.yield() end
  end)
  for _ = 1, 100 do
    generator()
    work(1)
  end
end

function routes.labelled()
  local thread = ljprof.with_labels({ part = "child" }, ngx.thread.spawn, in_light_thread)
  ngx.thread.wait(thread)
end

function routes.stall()
  local stop = os.clock() + 0.2
  while os.clock() < stop do work(1) end
end

ngx.say(tostring((routes[ngx.var.uri:sub(2)]())))
