-- Spends its time in the C functions of a host that has no symbols for them.
local function repeat_for(seconds, call)
  local deadline = os.clock() + seconds
  repeat
    for _ = 1, 100 do call() end
  until os.clock() > deadline
end

repeat_for(0.1, function() require("string") package.searchpath("absent", package.path) end)
local vim, ngx = rawget(_G, "vim"), rawget(_G, "ngx")
if vim then
  vim.api.nvim_buf_set_lines(0, 0, -1, false, vim.split(("line\n"):rep(200), "\n"))
  repeat_for(0.1, function() vim.api.nvim_buf_get_lines(0, 0, -1, false) end)
elseif ngx then
  repeat_for(0.1, function() ngx.decode_args("a=1&b=2&c=3") end)
  repeat_for(0.1, function() ngx.req.get_post_args(ngx.req.read_body() or 10) end)
  ngx.say("done")
end
