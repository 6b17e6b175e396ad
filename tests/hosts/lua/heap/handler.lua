-- An nginx handler. It keeps what `/keep` brings, and stands still or allocates when asked.
local path = ngx.var.uri
package.loaded.store = package.loaded.store or { bodies = {} }
local store = package.loaded.store
if path == "/keep" then
  table.insert(store.bodies, ("b"):rep(1e5 + #store.bodies))
elseif path == "/pause" then
  dofile("pause.lua")()
elseif path == "/busy" then
  dofile("busy.lua")
end
ngx.say(ngx.worker.pid())
