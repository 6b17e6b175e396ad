-- One list of a million links.
local pause = dofile("pause.lua")
local app = {}
package.loaded.app = app
for _ = 1, 1e6 do
  app.list = { next = app.list }
end
pause()
