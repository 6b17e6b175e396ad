-- An nginx handler that answers with its worker's id.
local function handle()
  local x = 1
  for i = 1, 200000 do x = (x * 31 + i) % 1000003 end
  return ("x"):rep(100000) .. x
end

handle()
ngx.say("worker ", ngx.worker.pid())
