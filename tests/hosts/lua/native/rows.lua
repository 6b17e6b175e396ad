-- Stored procedures fill two spaces. One is then emptied, partly while a checkpoint delays frees.
-- Prints by how much the other has made Tarantool's count of tuples grow, and that of indexes.
local fiber = require("fiber")
local connection = require("net.box").connect(dofile("instance.lua"))
for _, name in ipairs({ "kept", "dropped" }) do
  box.schema.space.create(name, { temporary = name == "kept" }):create_index("primary")
end

local function fill(space)
  box.begin()
  for i = 1, 50000 do space:insert({ i, ("x"):rep(100 + i % 200) }) end
  box.commit()
end
rawset(_G, "api", {
  keep = function() fill(box.space.kept) end,
  drop = function() fill(box.space.dropped) end,
})

local function used()
  local info = box.slab.info()
  return info.items_used, info.arena_used - info.items_used
end
local tuples_before, indexes_before = used()
connection:call("api.keep")
collectgarbage()
local tuples, indexes = used()
print(tuples - tuples_before, indexes - indexes_before)

connection:call("api.drop")
local checkpoint = fiber.new(box.snapshot)
checkpoint:set_joinable(true)
fiber.yield()
box.begin()
for i = 1, 50000 do box.space.dropped:delete(i) end
box.commit()
checkpoint:join()
collectgarbage()
-- Newer versions free what a checkpoint has held only as new tuples are made.
for _ = 1, 1000 do box.space.dropped:replace({ 1 }) end
os.exit(0)
