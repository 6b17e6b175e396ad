-- Does, over and over, everything that has broken a profiler. Every round must give the same
-- results, which it prints at the end. Its progress and memory go to stderr.
-- usage: stress.lua SECONDS CYCLES FIRST_PLUGIN SECOND_PLUGIN CHURN_LIBRARY
local ffi = require("ffi")

local seconds, cycles = tonumber(arg[1]), tonumber(arg[2])
local plugins = { first = arg[3], second = arg[4] }

ffi.cdef([[
  void *malloc(size_t);
  void free(void *);
  void qsort(void *, size_t, size_t, int (*)(const int *, const int *));
  void *dlopen(const char *, int);
  void *dlsym(void *, const char *);
  int dlclose(void *);
  int fork(void);
  int waitpid(int, int *, int);
  void _exit(int);
  void churn_begin(void);
  int churn_end(void);
]])
local churn = ffi.load(arg[5])

local trials = {}

local function descend(depth, at_bottom)
  if depth == 0 then
    return at_bottom()
  end
  local result = descend(depth - 1, at_bottom)
  return result + (depth % 50 == 1 and #{ depth } or 1)
end

function trials.deep_coroutines()
  local sum = 0
  for _, depth in ipairs({ 10, 100, 700, 5000 }) do
    local resume = coroutine.wrap(descend)
    resume(depth, coroutine.yield)
    sum = sum + resume(1)
  end
  return sum
end

local function overflow(depth)
  return overflow(depth + 1) + 1
end
-- Tarantool 2.6 does not survive an overflow in compiled code, with or without us.
jit.off(overflow)

function trials.stack_overflows()
  local _, message = pcall(overflow, 1)
  local _, in_coroutine = coroutine.resume(coroutine.create(overflow), 1)
  return message:match("stack overflow") .. in_coroutine:match("stack overflow")
end

function trials.builtins()
  local sum = 0
  for i = 1, 3000 do
    local text = ("%d-%s"):format(i, ("ab"):rep(i % 7)):upper():gsub("%a", string.lower)
    local numbers = { i % 5, math.floor(i / 3), select("#", unpack({ 1, 2, 3 })) }
    table.sort(numbers, function(a, b) return a > b end)
    sum = sum + #table.concat(numbers, text) + tonumber(tostring(i)) + bit.bxor(i, 5)
  end
  return sum
end

function trials.finalizers()
  local finalized = 0
  local function finalize(pointer)
    finalized = finalized + #{ pointer }
    ffi.C.free(pointer)
  end
  for _ = 1, 1000 do
    ffi.gc(ffi.C.malloc(64), finalize)
  end
  collectgarbage()
  collectgarbage()
  -- A trace can keep the last few alive.
  return finalized > 900
end

function trials.callbacks()
  local numbers = ffi.new("int[600]")
  for i = 0, 599 do
    numbers[i] = i * 7919 % 600
  end
  local compare = ffi.cast("int (*)(const int *, const int *)", function(a, b)
    return ({ a[0] })[1] - b[0]
  end)
  ffi.C.qsort(numbers, 600, 4, compare)
  compare:free()
  return numbers[0] + numbers[300] + numbers[599]
end
jit.off(trials.callbacks)

function trials.errors()
  local caught = 0
  local failing = setmetatable({}, { __index = function(_, key) error({ key }) end })
  for i = 1, 300 do
    caught = caught + select(2, pcall(function() return failing[i] end))[1]
    caught = caught + #select(2, xpcall(error, function(text) return text .. i end, "no", 0))
    caught = caught + (pcall(string.gsub, "a", "a", error) and 0 or 1)
    caught = caught + (pcall(coroutine.wrap(function() return i + nil end)) and 0 or 1)
  end
  return caught
end

function trials.flushed_traces()
  local sum = 0
  for _ = 1, 3 do
    for i = 1, 4000 do
      local point = i % 3 == 0 and { x = i } or { x = -1, label = "p" .. i }
      sum = sum + point.x
    end
    jit.flush()
  end
  return sum
end

local serial = 0
function trials.dropped_code()
  local sum = 0
  for i = 1, 30 do
    serial = serial + 1
    local source = "local function f%d(n) return { n } end local sum = 0 "
      .. "for n = 1, 200 do sum = sum + f%d(n)[1] end return sum + ..."
    local chunk = assert(loadstring(source:format(serial, serial)))
    sum = sum + (i % 2 == 0 and chunk or loadstring(string.dump(chunk, true)))(i)
  end
  return sum
end

function trials.unloaded_libraries()
  local sum = 0
  for name, path in pairs(plugins) do
    local library = ffi.C.dlopen(path, 2)
    sum = sum + ffi.cast("unsigned (*)(unsigned)", ffi.C.dlsym(library, name))(400000)
    ffi.C.dlclose(library)
  end
  return sum
end

function trials.forks()
  local child = ffi.C.fork()
  if child == 0 then
    ffi.C._exit(trials.errors() % 200)
  end
  local status = ffi.new("int[1]")
  assert(ffi.C.waitpid(child, status, 0) == child)
  return status[0]
end

local is_profiled, ljprof = pcall(require, "ljprof")
local profilers = {
  function() return ljprof, { out = "/dev/null", hz = 10000 } end,
  function() return misc.memprof, "/dev/null" end,
  function() return misc.sysprof, { mode = "C", interval = 1, path = "/dev/null" } end,
}

local cycles_done = 0
local function cycle_until(count)
  while is_profiled and cycles_done < count do
    cycles_done = cycles_done + 1
    -- A host's own misc is not ours to test.
    local is_ours = not misc.getmetrics
    local profiler, options = profilers[is_ours and cycles_done % #profilers + 1 or 1]()
    assert(profiler.start(options))
    descend(20, os.clock)
    assert(profiler.stop())
  end
end

local function report_progress(elapsed)
  collectgarbage()
  local file = assert(io.open("/proc/self/status"))
  local resident = file:read("*a"):match("RssAnon:%s*(%d+)")
  file:close()
  io.stderr:write(("progress: %d s, %d cycles, %d KiB\n"):format(elapsed, cycles_done, resident))
end

local names, results = {}, {}
for name in pairs(trials) do
  names[#names + 1] = name
end
table.sort(names)

local started, reported = os.time(), 0
repeat
  for _, name in ipairs(names) do
    local result = trials[name]()
    assert(results[name] == nil or results[name] == result, name)
    results[name] = result
  end
  local elapsed = os.time() - started
  -- Not during the trials: a child forked among threads can inherit a lock that one of them holds.
  churn.churn_begin()
  cycle_until(cycles * math.min(1, (elapsed + 1) / (seconds + 1)))
  results.wrong_sums_on_threads = churn.churn_end()
  if elapsed > reported then
    reported = elapsed
    report_progress(elapsed)
  end
until elapsed >= seconds

for _, name in ipairs(names) do
  print(name, results[name])
end
print("wrong_sums_on_threads", results.wrong_sums_on_threads)
os.exit(0)
