-- Recurses through two call sites, on a new path each time, and allocates at the bottom.
-- After a pause, it does the same on one deep path.
-- usage: varied_paths.lua PATHS DEPTH
local ffi = require("ffi")

local kept = {}

local function bottom()
  kept[1] = ffi.new("char[?]", 30000)
  return #kept
end

local function varied(depth)
  if depth == 0 then
    return 0 + bottom()
  elseif math.random() < 0.5 then
    return 1 + varied(depth - 1)
  end
  return 1 + varied(depth - 1)
end

local function steady(depth)
  if depth == 0 then
    kept[1] = ffi.new("char[?]", 30000)
    return 0
  end
  return 1 + steady(depth - 1)
end
jit.off()

local paths, depth = tonumber(arg[1]), tonumber(arg[2])
for _ = 1, paths do
  varied(depth)
end
-- Whole stacks are back within 8 s: 6 to pay the debt, and 2 for an idle pipeline to look.
os.execute("sleep 9")
for _ = 1, 500 do
  steady(depth)
end
