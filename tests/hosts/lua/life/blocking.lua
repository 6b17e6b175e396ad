-- Makes short blocking calls, of kinds that the kernel never restarts, and counts the failures.
local ffi = require("ffi")
require("common")
ffi.cdef([[
  int poll(void *, unsigned long, int); int select(int, void *, void *, void *, long *);
  int epoll_create(int); int epoll_wait(int, void *, int, int);
]])
local C, failures = ffi.C, 0
local epoll, event = C.epoll_create(1), ffi.new("char[16]")
local function count(result) failures = failures + (result < 0 and 1 or 0) end

local deadline, round = os.clock() + 0.3, 0
repeat
  round = round + 1
  count(C.usleep(1))
  count(C.select(0, nil, nil, nil, ffi.new("long[2]", 0, 1)))
  count(C.poll(nil, 0, round % 100 == 0 and 1 or 0))
  count(C.epoll_wait(epoll, event, 1, round % 100 == 50 and 1 or 0))
until os.clock() > deadline
print(failures)
