-- Calls each function of bindings.c 50 times.
local bindings = require("bindings")
local image, socket, secret, one, other = bindings.unlisted()
local function call(twin) twin() end
local function call_too(twin) twin() end

local stored = { bindings.decode, _G.engine.timer.at, bindings.left, bindings.right }
for _ = 1, 50 do
  for _, alias in ipairs(stored) do alias() end
  image:draw()
  pcall(socket.receive, socket)
  secret()
  call(one)
  call_too(other)
end
