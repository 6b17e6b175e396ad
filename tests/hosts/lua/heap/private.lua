-- Keeps a user's data wherever it could pass for a name. No constant holds that data.
local pause = dofile("pause.lua")
local function private(number)
  return ("terces"):reverse() .. number
end

local app = { by_token = {}, one_token = { [private(1)] = {} }, value = private(2):rep(1e5) }
package.loaded.app = app
for number = 100, 1100 do
  app.by_token[private(number)] = { private(-number) }
end
app.mixed = { kind = {}, size = {}, [private(3)] = {} }
app[private(4)] = {}
app.compiled = assert(loadstring(("return %q"):format(private(5))))
app.suspended = coroutine.wrap(assert(loadstring("coroutine.yield() -- " .. private(6))))
app.suspended()
pause()
