-- Works at each VM state until sysprof has seen it, and prints its samples and the total.
local text = ("word "):rep(2000)
local kept = {} -- luacheck: ignore 241

local function count()
  local sum = 0
  for i = 1, 1e5 do sum = sum + i % 7 end
  return sum
end

local function leave_trace()
  for i = 1, 1e4 do
    if i % 2 == 0 then kept[1] = i end
  end
end

local long_loop = assert(loadstring(
  "local t = ... for i = 1, 9 do " .. ("t[1] = t[2] * i + t[1] t[2] = t[1] % i "):rep(60) .. "end"
))
local function compile()
  jit.flush()
  long_loop({ 1, 2 })
end

local function sines()
  local sin = math.sin
  for i = 1, 1e4 do kept[1] = sin(sin(sin(i * 1e22))) end
end

local resume = coroutine.wrap(function() while true do coroutine.yield() end end)
local function switch()
  for _ = 1, 1e3 do
    resume()
    coroutine.wrap(function() end)()
  end
  text:gsub("w", function() end)
end

local function watch(state, work)
  assert(misc.sysprof.start({ interval = 1 }))
  local report
  repeat
    work()
    report = misc.sysprof.report()
  until report.samples >= 100 and report.vmstate[state] > 0 or report.samples > 20000
  assert(misc.sysprof.stop())
  local last, sum, names = misc.sysprof.report(), 0, 0
  for _, samples in pairs(last.vmstate) do
    sum, names = sum + samples, names + 1
  end
  assert(names == 10 and sum == last.samples and last.samples >= report.samples)
  print(state .. " " .. last.vmstate[state] .. " " .. last.samples)
end

-- Debian's LuaJIT never leaves a compiled `pairs` loop under the options below.
jit.off(watch)
jit.off()
watch("INTERP", switch)
watch("LFUNC", count)
watch("FFUNC", sines)
watch("CFUNC", function() text:gsub("%w+", "%0") end)
watch("GC", collectgarbage)
jit.on()
watch("TRACE", count)
jit.opt.start("hotloop=2", "hotexit=1000000", "maxside=0")
watch("EXIT", leave_trace)
watch("RECORD", compile)
watch("OPT", compile)
watch("ASM", compile)
