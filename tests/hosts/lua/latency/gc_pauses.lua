-- A large cache, a cron that asks for four collections, and garbage from render.
local cache = {}
for id = 1, 200000 do cache[id] = { id = id, name = "n" .. id } end

local function render(id)
  local rows = {}
  for row = 1, 200 do rows[row] = { id, row } end
  return rows
end

local function cron()
  collectgarbage()
end

for round = 1, 8000 do
  cache[0] = render(round)
  if round % 2000 == 0 then cron() end
end
print(#cache)
