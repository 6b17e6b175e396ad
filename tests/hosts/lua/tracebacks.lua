-- Reaches `spot` by many routes. There it allocates, spins and takes a traceback, all on one line.
-- Prints for each route "@ NAME BYTES", and then the traceback, continued into any resumers.
local new_table = require("table.new")
local visits, resumers, seconds = 0, {}, tonumber(arg[1]) or 0.06

local function allocate(slots)
  local block = new_table(slots, 0)
  return block
end

local function spin()
  local deadline, x = os.clock() + seconds, 1
  repeat
    for i = 1, 20000 do x = (x * 31 + i) % 1000003 end
  until os.clock() > deadline
  return x
end

local function spot(route)
  visits = visits + 1
  local slots = 10000 * visits
  local traceback = debug.traceback(), allocate(slots), spin() -- luacheck: ignore 531
  io.write("@ ", route, " ", 8 * slots, "\n", traceback, "\n")
  for i = #resumers, 1, -1 do io.write(resumers[i], "\n") end
  return true
end

local function plain() spot("plain") end
plain()

local meta = {}
function meta.__index() spot("__index") end
function meta.__newindex() spot("__newindex") end
function meta.__add() spot("__add") end
function meta.__concat() spot("__concat") end
function meta.__lt() spot("__lt") end
local object = setmetatable({}, meta)
local _ = object.missing
object.missing = 1
_ = object + 1
_ = object .. "text"
_ = object < setmetatable({}, meta)

local function inner_varargs(...) spot("varargs") return ... end
local function outer_varargs(first, ...) inner_varargs(first, 0, ...) end
outer_varargs(1, 2, 3, 4)

local function protected() spot("pcall") end
local function protecting() assert(pcall(protected)) end
assert(xpcall(protecting, debug.traceback))

local function handler() spot("error_handler") end
local function failing() error("on purpose") end
xpcall(failing, handler)

local function tail_callee() spot("tail_call") end
local function tail_caller() return tail_callee() end
tail_caller()

local sorted = false
local function compare(a, b)
  sorted = sorted or spot("sort")
  return a < b
end
table.sort({ 3, 1, 2 }, compare)

local function replace() spot("gsub") end
string.gsub("x", "x", replace)

local function recurse(depth)
  if depth == 0 then spot("recursion") else recurse(depth - 1) end
end
recurse(6)

local function enter(traceback, call)
  resumers[#resumers + 1] = "\t[C]: " .. call .. "\n" .. traceback
end

local function resume(thread)
  enter(debug.traceback(), "in function 'resume'") assert(coroutine.resume(thread))
  table.remove(resumers)
end

local function nested() spot("nested_coroutine") end
local function body()
  spot("coroutine")
  coroutine.yield()
  spot("resumed_elsewhere")
  resume(coroutine.create(nested))
end
local thread = coroutine.create(body)
local function elsewhere() resume(thread) end
resume(thread)
elsewhere()

local function wrapped() spot("wrap") end
enter(debug.traceback(), "?") coroutine.wrap(wrapped)()
