-- What the scripts in this folder share.
local ffi = require("ffi")
ffi.cdef([[
  int fork(void); int getpid(void); int waitpid(int, int *, int); int usleep(unsigned);
  int open(const char *, int, ...); int close(int);
]])
local common = {}
io.stdout:setvbuf("no")

-- Spends CPU time and memory.
function common.work(seconds)
  local deadline, x, last = os.clock() + seconds, 1, {}
  repeat
    for i = 1, 20000 do x = (x * 31 + i) % 1000003 end
    last[1] = ("x"):rep(20000) .. x .. os.clock()
  until os.clock() > deadline
  return last
end

-- The same, under a function of this name.
function common.work_as(name, seconds)
  local source = "local function %s(work, seconds) work(seconds) end %s(...)"
  assert(loadstring(source:format(name, name), "=" .. name))(common.work, seconds or 0.1)
end

-- Runs `body` in a forked process, which must succeed.
function common.fork(body)
  local pid = ffi.C.fork()
  if pid == 0 then
    body()
    os.exit(0)
  end
  local status = ffi.new("int[1]")
  assert(ffi.C.waitpid(pid, status, 0) == pid and status[0] == 0, status[0])
end

function common.read(path)
  local file = assert(io.open(path))
  local text = file:read("*a")
  file:close()
  return text
end

return common
