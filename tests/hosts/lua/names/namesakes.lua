-- Pairs of functions with one label. The Nth function to run allocates N times 80,000 bytes.
-- With an argument, only the second of each pair runs.
_G.new_table = require("table.new")
local count = 0
local function body()
  count = count + 1
  return ("kept = new_table(%d, 0)"):format(count * 10000)
end
local function stripped(source) return string.dump(assert(loadstring(source)), true) end
local function chunk(...) return assert(loadstring(...)) end
local folder = "/usr/local/share/lua/5.1/company/gateway/plugins/rate-limiting/"
local function two()
  return ("return function() %s end, function() %s end"):format(body(), body())
end

local functions = {
  chunk("local context = ...\n" .. body()), chunk("local context = ...\n" .. body()),
  chunk(body(), folder .. "handler.lua"), chunk(body(), folder .. "policies.lua"),
  chunk(stripped(body())), chunk(stripped(body())),
  chunk(body(), "=template"), chunk(body(), "=template"),
}
functions[9], functions[10] = chunk(stripped(two()), "@stripped.lua")()
functions[11], functions[12] = chunk(two(), "@one_line.lua")()
functions[13] = chunk("local unique = { 1, a = true, b = 'x', c = print }\n" .. body())
for index = arg[1] and 2 or 1, #functions, arg[1] and 2 or 1 do functions[index]() end
