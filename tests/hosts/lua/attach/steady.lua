-- Repeats one kind of work until the file `go` appears, and checks each result against the first.
-- usage: steady.lua idle|trace|malloc|fiber [small]
local ffi = require("ffi")
ffi.cdef([[
  int poll(void *, unsigned long, int);
  int access(const char *, int);
  void *malloc(size_t);
  void free(void *);
]])
local has_fibers, fiber = pcall(require, "fiber")
local work = {}

function work.idle()
  if has_fibers then return fiber.sleep(0.05) end
  return ffi.C.poll(nil, 0, 50)
end

-- Its sums stay in floating-point registers, and nothing in it sets `errno`.
function work.trace()
  ffi.errno(77)
  local a, b, c = 1.5, 2.5, 3.5
  for i = 1, 1e6 do
    a, b, c = a + 1 / i, b * 1.0000001 + a, c + math.sqrt(i) / b
  end
  return ("%a %a %a %d"):format(a, b, c, ffi.errno())
end

local blocks = ffi.new("int *[64]")
function work.malloc()
  local sum = 0
  for i = 1, 1e5 do
    local old = blocks[i % 64]
    sum = sum + (i > 64 and old[0] or 0)
    ffi.C.free(old)
    blocks[i % 64] = ffi.C.malloc(arg[2] and 16 or 2000 + i * 37 % 9000)
    blocks[i % 64][0] = i
  end
  return sum
end

local function run(step)
  local first = step()
  io.stdout:write("ready\n")
  io.stdout:flush()
  repeat
    local result = step()
    assert(result == first, result)
  until ffi.C.access("go", 0) == 0
  io.stdout:write("done\n")
  io.stdout:flush()
  os.exit(0)
end

if arg[1] == "fiber" then
  ffi.cdef([[
    void *fiber_attr_new(void);
    int fiber_attr_setstacksize(void *, size_t);
    void *fiber_new_ex(const char *, void *, int (*)(void *));
    void fiber_start(void *, ...);
  ]])
  -- The first run compiles it, which takes more stack than the fiber has.
  work.trace()
  local small = ffi.C.fiber_attr_new()
  assert(ffi.C.fiber_attr_setstacksize(small, 16384) == 0)
  ffi.C.fiber_start(ffi.C.fiber_new_ex("small", small, function()
    jit.opt.start("hotloop=60000", "hotexit=60000")
    run(work.trace)
  end))
end
run(work[arg[1]])
