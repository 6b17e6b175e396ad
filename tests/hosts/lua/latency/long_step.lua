-- The collector marks one table in one step, however large. This one takes it many milliseconds.
local function fill(count)
  local all = {}
  for id = 1, count do all[id] = "key" .. id * 7919 % count end
  return all
end

local kept = fill(3e6)
local function churn()
  for round = 1, 1e7 do kept[1] = { round } end
end
churn()
