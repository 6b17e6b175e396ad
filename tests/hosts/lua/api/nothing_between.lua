-- Starts and stops often enough for a wrapper in Lua to be compiled.
local options = { mode = "C", path = "cpu.bin" }
local memprof, sysprof = misc.memprof, misc.sysprof

local function round(path)
  assert(memprof.start(path))
  assert(sysprof.start(options))
  assert(sysprof.stop())
  assert(memprof.stop())
end
jit.off(round)
jit.opt.start("hotloop=1")
collectgarbage()
collectgarbage("stop")
for i = 1, 20 do
  round(i .. ".memprof")
end
