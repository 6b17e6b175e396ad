-- Each way in which a call of `misc` fails.
local EINVAL, ENOENT, ENOSPC = 22, 2, 28
local memprof, sysprof = misc.memprof, misc.sysprof

local function fails(message, errno, ...)
  local result, given_message, given_errno = ...
  assert(select("#", ...) == 3 and result == nil, "it did not fail with: " .. message)
  assert(given_message == message and given_errno == errno, given_message .. ", " .. given_errno)
end

local function succeeds(...)
  assert(select("#", ...) == 1 and ... == true, select(2, ...))
end

local function raises(text, ...)
  local ok, message = pcall(...)
  assert(not ok and message:find(text, 1, true), message)
end

assert(require("misc") == misc)
assert(require("misc.memprof") == memprof and require("misc.sysprof") == sysprof)
assert(memprof.available == true and sysprof.available == true)
assert(sysprof.report().samples == 0)

for _, mode in ipairs({ "A", "", "CC", "c", 1, true }) do
  fails("profiler misuse: profiler mode must be 'D', 'L' or 'C'", EINVAL,
    sysprof.start({ mode = mode }))
end
for _, interval in ipairs({ 0, -1, 0.5, 0 / 0, "often" }) do
  fails("profiler misuse: profiler interval must be greater than 1", EINVAL,
    sysprof.start({ mode = "C", interval = interval }))
end
fails("profiler misuse: profiler path should be a string", EINVAL,
  sysprof.start({ mode = "C", path = 190 }))
raises("table expected, got string", sysprof.start, "C")
raises("string expected, got table", memprof.start, {})

local function check(profiler, start)
  fails("profiler is not running", EINVAL, profiler.stop())
  fails("no/such.bin: No such file or directory", ENOENT, start("no/such.bin"))
  fails("profiler is not running", EINVAL, profiler.stop())

  succeeds(start("/dev/full"))
  fails("profiler is running already", EINVAL, start("refused.bin"))
  fails("No space left on device", ENOSPC, profiler.stop())
  fails("profiler is not running", EINVAL, profiler.stop())

  succeeds(start())
  succeeds(profiler.stop())
end
check(memprof, memprof.start)
check(sysprof, function(path) return sysprof.start({ mode = "L", path = path }) end)

succeeds(sysprof.start())
succeeds(sysprof.stop())
succeeds(sysprof.start({ interval = math.huge, path = "unused.bin" }))
succeeds(sysprof.stop())
print("checked")
