-- Computes, keeps some of what it makes, and waits.
local kept = package.loaded.kept or {}
package.loaded.kept = kept

local function render()
  local rows = {}
  for row = 1, 3000 do rows[row] = { tostring(row) } end
  kept[#kept + 1] = ("x"):rep(20000) .. #kept .. #rows
end

render()
ngx.sleep(0.002)
ngx.say(ngx.worker.pid())
