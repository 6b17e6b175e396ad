-- Arguments: a resource (AS or DATA), the KiB left under its limit, and what to do then.
local ffi = require "ffi"
ffi.cdef "int setrlimit(int, const uint64_t *); int usleep(int);"
jit.off()

local function limit(resource, spare_kib)
  local field, number = "VmSize", 9
  if resource == "DATA" then field, number = "VmData", 2 end
  local used_kib = io.open("/proc/self/status"):read("*a"):match(field .. ":%s*(%d+)")
  local bytes = (used_kib + spare_kib) * 1024
  assert(ffi.C.setrlimit(number, ffi.new("uint64_t[2]", bytes, bytes)) == 0)
end

local function before_the_limit()
  for i = 1, 1e5 do _G.garbage = { i } end
end

local work = {}

function work.fill()
  local list
  while true do list = { list, ("x"):rep(1000) .. tostring(list) } end
end

-- The table of these functions' names has to grow by more than any reserve.
local source = ("function f() end "):rep(1000)
local chunks = {}
local function load_chunks(count)
  for _ = 1, count do chunks[#chunks + 1] = assert(loadstring(source)) end
end

function work.load() load_chunks(20) end

before_the_limit()
if arg[3] == "load" then load_chunks(105) end
ffi.C.usleep(200000)
limit(arg[1], tonumber(arg[2]))
local ok, problem = pcall(work[arg[3]])
collectgarbage()
ffi.C.usleep(300000)
print(ok, problem)
