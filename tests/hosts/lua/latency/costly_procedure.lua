-- Twelve stored procedures, most of which end in a tail call.
-- api.report costs most, and then api.list7.
local json = require("json")
local connection = require("net.box").connect(require("instance"))
local space = box.schema.space.create("items")
space:create_index("id")
for id = 1, 600 do
  space:insert({ id, "name" .. id, id * 3 })
end

local function page(length)
  local rows = {}
  for _, item in space:pairs() do
    rows[#rows + 1] = item:totable()
    if #rows >= length then break end
  end
  return json.encode(rows)
end

local function guarded(procedure)
  return function(...) return select(2, pcall(procedure, ...)) end
end

local api, names = {}, { "api.profile", "api.search", "api.report" }
rawset(_G, "api", api)
function api.profile() return page(2) end
function api.search() return page(5) end
function api.report() return page(600) end
for number = 1, 9 do
  api["list" .. number] = guarded(function() return (page(number == 7 and 250 or 3)) end)
  names[#names + 1] = "api.list" .. number
end

for _ = 1, 700 do
  for _, name in ipairs(names) do connection:call(name) end
end
os.exit(0)
