-- Runs until it is ended. `spin` never leaves one compiled loop, and `sleep` never wakes. `obey`
-- runs each file named `order` that appears, as Lua that can call what `orders` holds.
-- usage: serving.lua spin|sleep|obey
local ffi = require("ffi")
ffi.cdef([[
  int poll(void *fds, unsigned long count, int milliseconds);
  int open(const char *path, int flags, int mode);
  int close(int fd);
  int dup2(int from, int to);
  int setresuid(int real, int effective, int saved);
  int raise(int signal);
  void _exit(int code);
]])
local has_fibers, fiber = pcall(require, "fiber")

local function sleep(seconds)
  if has_fibers then fiber.sleep(seconds) else ffi.C.poll(nil, 0, seconds * 1000) end
end

local function say(word)
  io.write(word, "\n")
  io.flush()
end

local function spin()
  local x = 1
  while x >= 0 do x = (x * 31 + 7) % 1000003 end
end

local orders = setmetatable({ ffi = ffi, C = ffi.C, kept = false }, { __index = _G })

function orders.leak(count)
  for _ = 1, count do orders.kept = { orders.kept } end
end
jit.off(orders.leak)

-- Blocks of random sizes, which do not compress to nothing.
function orders.churn(count)
  local new_table = require("table.new")
  for _ = 1, count do orders.last = new_table(math.random(200), 0) end
end
jit.off(orders.churn)

function orders.burn(seconds)
  local deadline = os.clock() + seconds
  repeat
    for i = 1, 20000 do orders.last = i end
  until os.clock() > deadline
end

function orders.hog(bytes)
  orders.last = ffi.new("char[?]", bytes)
end

local function obey()
  local order = loadfile("order")
  if not order then return sleep(0.01) end
  os.remove("order")
  setfenv(order, orders)()
  say("obeyed")
end

say("ready")
if arg[1] == "spin" then spin() end
while true do
  if arg[1] == "sleep" then sleep(1000) else obey() end
end
