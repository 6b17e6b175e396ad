-- Code that stays out of traces with no abort to show for it. The first argument names a scenario,
-- and the rest go to jit.opt. It prints what LuaJIT itself says that it has done.
local seen = { flush = 0, stop = 0 }
local function count(what)
  seen[what] = (seen[what] or 0) + 1
end
local scenarios, sink = {}, {} -- luacheck: ignore 241 (it keeps results alive)

local function for_a_while(work)
  local started = os.clock()
  repeat
    work()
  until os.clock() > started + 0.2
end

local function make_rules(how_many)
  local rules = {}
  for number = 1, how_many do
    local source = "local sum = 0 for i = 1, 2000 do sum = sum + i * %d %% 7 end return sum"
    rules[number] = loadstring(source:format(number), "=rule")
  end
  return function()
    for _, rule in ipairs(rules) do
      rule()
    end
  end
end

function scenarios.many_rules()
  for_a_while(make_rules(100))
end

function scenarios.flushing()
  local run = make_rules(10)
  for _ = 1, 5 do
    run()
    jit.flush()
  end
  run()
end

function scenarios.flushing_before_the_recording()
  scenarios.flushing()
  assert(require("ljprof").start())
  for_a_while(make_rules(1))
end

local function branching(bits)
  local lines = { "local band = bit.band local function acl(x) local sum = 0" }
  for place = 0, bits - 1 do
    lines[#lines + 1] = ("if band(x, %d) ~= 0 then sum = sum * 3 + 1 end"):format(2 ^ place)
  end
  lines[#lines + 1] = "return sum end return function() for i = 1, 1e5 do acl(i) end end"
  for_a_while(loadstring(table.concat(lines, "\n"), "=acl")())
end

function scenarios.some_paths()
  branching(7)
end

function scenarios.countless_paths()
  branching(12)
end

function scenarios.mixed()
  local text = ("word "):rep(200)
  local function substitutes()
    for i = 1, 1000 do
      sink[1] = function() return i end
      sink[2] = text:gsub("%a+", "x")
    end
  end
  local function searches()
    for _ = 1, 1000 do
      sink[1] = text:find("%d")
    end
  end
  local function branches()
    for i = 1, 1e5 do
      if i > 1000 then
        sink[2] = function() end
      end
    end
  end
  for_a_while(substitutes)
  for_a_while(searches)
  for_a_while(branches)
end

function scenarios.removing()
  for_a_while(function()
    local items = {}
    for i = 1, 200 do
      items[i] = i
    end
    while #items > 0 do
      table.remove(items, 1)
    end
  end)
end

function scenarios.switched_off()
  jit.off()
  for_a_while(make_rules(1))
end

jit.flush()
jit.opt.start("maxtrace=1000", "maxside=100", unpack(arg, 2))
jit.attach(count, "trace")
scenarios[arg[1]]()
jit.attach(count)
io.write(seen.flush, " ", seen.stop, "\n")
