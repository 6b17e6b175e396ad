-- Each function allocates under the labels that its name gives.
local ljprof = require("ljprof")
local function make() return #string.rep("x", 1e5 + math.random(1e4)) end
local function once(work) return (work()) end

local function unlabelled() return (make()) end
local function a1() return (make()) end
local function a1_b2() return (make()) end
local function a3_ctrue() return (make()) end
local function many() return (make()) end

local older = coroutine.wrap(function()
  while true do coroutine.yield(once(unlabelled)) end
end)
ljprof.label("a", 1)
once(a1)
older()
local child = coroutine.wrap(function()
  once(a1)
  ljprof.with_labels({ b = "2" }, function()
    coroutine.yield()
    once(a1_b2)
  end)
  once(a1)
end)
child()
once(a1)
assert(select("#", ljprof.with_labels({ a = 3, c = true }, function(...)
  once(a3_ctrue)
  return ...
end, 1, nil, nil)) == 3)
local failure = {}
assert(select(2, pcall(ljprof.with_labels, { b = 2 }, error, failure)) == failure)
once(a1)
ljprof.label("a", nil)
child()

-- New coroutines get the addresses of labelled ones.
for _ = 1, 3000 do ljprof.with_labels({ b = 2 }, coroutine.create, a1) end
collectgarbage()
for _ = 1, 50 do coroutine.wrap(once)(unlabelled) end

local crowd = {}
for number = 10, 40 do crowd["k" .. number] = string.rep("é", 1000) end
ljprof.with_labels(crowd, once, many)
once(unlabelled)

for _, call in ipairs({
  { ljprof.label, 1, 1 }, { ljprof.label, "a", {} },
  { ljprof.with_labels, { "a" }, make }, { ljprof.with_labels, { a = {} }, make },
}) do
  print(select(2, pcall(unpack(call))))
end
