-- Does little but raise and catch errors, and return through `pcall` and metamethods.
local function raise() error("no") end
local function index_nil(t) return t.field end
local function handle(message) return message end
local object = setmetatable({}, {__index = function(_, key) return key end, __call = handle})

local function attempt()
  pcall(raise)
  xpcall(index_nil, handle)
  pcall(string.gsub, "a", ".", raise)
  coroutine.resume(coroutine.create(raise))
  for i = 1, 100 do pcall(object, object[i]) end
end
jit.off(attempt)

local function compiled(count)
  for i = 1, count do pcall(index_nil, i % 100 > 0 and object or nil) end
end

local stop = os.clock() + (tonumber(arg[1]) or 0.5)
repeat
  for _ = 1, 100 do attempt() end
  compiled(10000)
until os.clock() > stop
