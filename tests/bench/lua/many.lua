-- Makes so many memory events, functions that allocate, or live blocks.
-- usage: many.lua events|functions|blocks COUNT
local kinds = {}

function kinds.events(count)
  local recent = {}
  for i = 1, count / 2 do
    recent[i % 1000 + 1] = { i }
  end
  return recent
end

function kinds.functions(count)
  local results = {}
  for i = 1, count do
    local source = ("local function f%d() return {} end return (f%d())"):format(i, i)
    results[i] = loadstring(source, "=chunk" .. i)()
  end
  return results
end

function kinds.blocks(count)
  local chain
  for _ = 1, count do
    chain = { chain }
  end
  return chain
end

kinds[arg[1]](tonumber(arg[2]))
