-- For sysbench, each of whose threads calls `event` in a loop.
local kept = {}

function _G.event()
  if not kept[1] then
    io.write("ready\n")
    io.flush()
  end
  for i = 1, 1000 do kept[1] = { i, tostring(i) } end
end
