-- Alternates between allocating hard and not at all, so that a budget keeps changing its rates.
-- Prints the truth as JSON. `beside` has a second recording run for a part of the time, and `fork`
-- does all the work in a child.
-- usage: budgeted.lua [beside|fork]
jit.off()
local ROUNDS, RECORDS = 4, 200000
local truth = { keep = 0, spike = 0, burn = 0, peak = 0 }
local kept = false

local function chain(head, count)
  for _ = 1, count do head = { head } end
  return head
end

local function keep() kept = chain(kept, RECORDS) end
local function spike() chain(false, 3 * RECORDS) end

local function burn()
  local started = os.clock()
  repeat
    for _ = 1, 100000 do end
  until os.clock() > started + 0.3
  truth.burn = truth.burn + os.clock() - started
end

local function weigh(name, work)
  local before = collectgarbage("count")
  work()
  truth[name] = truth[name] + (collectgarbage("count") - before) * 1024
end

if arg[1] == "fork" then
  local ffi = require("ffi")
  ffi.cdef("int fork(void); int wait(int *status);")
  if ffi.C.fork() > 0 then return ffi.C.wait(nil) end
end

for round = 1, ROUNDS do
  local has_company = arg[1] == "beside" and round == 2
  if has_company then
    local options = { budget = "none", hz = 2000, mem_interval = "24k", out = "second" }
    assert(require("ljprof").start(options))
  end
  collectgarbage("stop")
  weigh("keep", keep)
  burn()
  weigh("spike", spike)
  truth.peak = truth.keep + truth.spike / round
  collectgarbage()
  collectgarbage()
  if has_company then assert(require("ljprof").stop()) end
end
rawset(_G, "kept", kept)
local json = '{"keep": %d, "spike": %d, "peak": %d, "blocks": %d, "burn": %d, "rounds": %d}'
local records = 4 * ROUNDS * RECORDS
print(json:format(truth.keep, truth.spike, truth.peak, records, truth.burn * 1e6, ROUNDS))
