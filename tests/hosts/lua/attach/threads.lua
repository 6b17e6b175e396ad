-- For sysbench: each thread checks its sums until the file `go` appears.
local ffi = require("ffi")
ffi.cdef("int access(const char *, int); int usleep(int); void _exit(int);")

local function add_up()
  local sum = 0.5
  for i = 1, 2e4 do
    sum = sum + 1 / i
  end
  return sum
end

local first, rounds = add_up(), 0

function event() -- luacheck: globals event
  assert(select(2, pcall(add_up)) == first)
  ffi.C.usleep(2000)
  rounds = rounds + 1
  if sysbench.tid == 0 and rounds == 5 then
    io.stdout:write("ready\n")
    io.stdout:flush()
  elseif sysbench.tid == 0 and ffi.C.access("go", 0) == 0 then
    io.stdout:write("done\n")
    io.stdout:flush()
    ffi.C._exit(0)
  end
end
