-- Runs script.lua between the start and the stop of a profiler, which writes the file `profile`.
-- usage: under.lua none|timer|hook|jit.p|memprof|sysprof [ARGUMENT]
local profilers = {
  none = function() end,
  timer = function() require("floors").timer() end,
  hook = function() require("floors").hook() end,
  ["jit.p"] = function()
    local profiler = require("jit.p")
    profiler.start("Gi1", "profile")
    return profiler.stop
  end,
  memprof = function()
    assert(misc.memprof.start("profile"))
    return function() assert(misc.memprof.stop()) end
  end,
  sysprof = function()
    assert(misc.sysprof.start({ mode = "C", interval = 1, path = "profile" }))
    return function() assert(misc.sysprof.stop()) end
  end,
}

local stop = profilers[table.remove(arg, 1)]()
dofile("script.lua")
if stop then stop() end
os.exit(0)
