-- As a request's handler, it has nginx's thread pool run this same file as a module.
if ngx.run_worker_thread then
  ngx.say(ngx.run_worker_thread("pool", "handler", "work"))
  return
end

local function pooled()
  local stop = os.clock() + 0.2
  repeat for _ = 1, 1e5 do end until os.clock() > stop
end

return {
  work = function()
    pooled()
    return " done"
  end,
}
