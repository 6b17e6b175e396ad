-- The hot loop is that of `table.remove`, which is written in Lua.
local list = {}
for _ = 1, 2000 do
  for i = 1, 300 do list[i] = i end
  while #list > 0 do table.remove(list, 1) end
end
