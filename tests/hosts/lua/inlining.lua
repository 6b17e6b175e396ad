-- Allocations in side traces, nested inlined calls and stitched traces. Every object is kept for a
-- while, so the JIT cannot leave one out, and each line makes as many as it does with the JIT off.
-- usage: inlining.lua on|off
jit[arg[1]]()
local ffi = require("ffi")

local ROUNDS = 20000
local ints = ffi.typeof("int[4]")
local kept = {} -- luacheck: ignore 241 (it keeps the allocations from being sunk)
for i = 1, 16 do kept[i] = false end

local function leaf(i)
  local made = { i }
  return made
end

local function twins(i)
  kept[1] = { i }
  kept[2] = { i }
end

local function middle(i)
  local inner = leaf(i)
  local outer = { inner = inner }
  return outer
end

local function tail(i)
  return middle(i)
end

local function nested()
  for i = 1, ROUNDS do
    kept[3] = middle(i)
    twins(i)
    kept[4] = tail(i)
    kept[5] = leaf(i)
  end
end

local function rare(i)
  if i % 5 == 0 then
    kept[6] = "fifth-" .. i
  elseif i % 3 == 0 then
    kept[7] = leaf(i)
  end
end

local function branches()
  for i = 1, ROUNDS do
    if i % 2 == 0 then
      kept[8] = ffi.new(ints, i)
    else
      rare(i)
    end
  end
end

-- The first trace puts this table off, and the side trace makes it in its place.
local function escaping()
  for i = 1, ROUNDS do
    local point = { x = i }
    if i % 2 == 0 then
      kept[9] = point
    else
      kept[10] = point
    end
  end
end

local function stitched()
  for i = 1, ROUNDS do
    kept[11] = leaf(i)
    os.time()
    kept[12] = middle(i)
    kept[13] = string.gsub("a-b", "-", i)
    twins(i)
  end
end

local object = setmetatable({}, { __index = function(_, i) return { i } end })
local function spread(...)
  local made = { select("#", ...) }
  return made
end

local function frames()
  for i = 1, ROUNDS do
    kept[14] = object[i]
    kept[15] = select(2, pcall(leaf, i))
    kept[16] = spread(i, i)
  end
end

local function tree(depth)
  if depth == 0 then
    return {}
  end
  local left = tree(depth - 1)
  return { left, (tree(depth - 1)) }
end

local function recursive()
  for _ = 1, ROUNDS / 20 do
    kept[1] = tree(4)
  end
end

nested()
branches()
escaping()
stitched()
frames()
recursive()
