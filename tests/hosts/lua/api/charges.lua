-- Allocates under memprof from every kind of innermost frame, the same in each run.
local make_late_table = require("late_library")

local lazy = setmetatable({}, { __index = function(_, key) return { key } end })

getmetatable("").__pow = string.rep

local function varargs(...)
  return { ... }
end

local function in_tail_call(text)
  return text:upper()
end

local function deep(depth)
  return depth == 0 and {} or (deep(depth - 1))
end

local function each_way(i)
  local text = "item" .. i
  local list = varargs(text, lazy[i])
  list[#list + 1] = text:rep(2)
  list.tail = in_tail_call(text)
  list.protected = select(2, pcall(string.rep, text, 3))
  list.from_c = text:gsub("%w+", string.reverse)
  list.metamethod = text ^ 4
  list.native = make_late_table()
  list.closure = function() return i end
  list.resumed = coroutine.wrap(deep)(i % 50)
  for word in text:gmatch("%d+") do
    list.word = word .. "!"
  end
  return list
end

jit.off()
jit.flush()
collectgarbage()
collectgarbage("stop")
assert(misc.memprof.start())
for i = 1, 2000 do
  each_way(i)
end
assert(misc.memprof.stop())
