-- Holds `arg[1]` objects of about 100 bytes each, and prints the longest time that it has stood
-- still, in milliseconds, once the file `go` appears.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *); int access(const char *, int); int usleep(int);")

local records = {}
package.loaded.app = { records = records }
for number = 1, tonumber(arg[1]) / 4 do
  local owner = { number }
  records[number] = {
    name = "the record with the number " .. number,
    owner = owner,
    tags = { "a", "b", number % 2 == 0 and owner },
    note = ("%40d"):format(number):len(),
  }
end
collectgarbage()
print("ready")
io.stdout:flush()

local time = ffi.new("long[2]")
local function now()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) * 1e3 + tonumber(time[1]) / 1e6
end

-- Each round writes to the heap, which is what a clone holds up.
local longest, last, number = 0, now(), 0
while ffi.C.access("go", 0) ~= 0 do
  number = (number + 7919) % #records
  records[number + 1].note = number
  ffi.C.usleep(200)
  longest, last = math.max(longest, now() - last), now()
end
print(longest)
io.stdout:flush()
os.exit(0)
