local module = require("leaky")

local function resize_image() return module.leak(100000) + 0 end
local function check_token() return module.borrow(100000) + 0 end

ngx.say(ngx.var.uri == "/thumbnail" and resize_image() or check_token())
