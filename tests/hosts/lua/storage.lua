-- A fiber that writes to a space, and stored procedures that are called over net.box.
local fiber = require("fiber")

-- A build without the feedback daemon refuses its option.
local feedback = box.internal.feedback_daemon and false
box.cfg({
  listen = "unix/:./box.sock", wal_mode = "none", log_level = 2, feedback_enabled = feedback,
})
local space = box.schema.space.create("rows")
space:create_index("primary")
box.schema.user.grant("guest", "execute", "universe")

local function write_rows()
  local started = os.clock()
  repeat
    for i = 1, 10000 do
      space:replace({ i * 7919 % 100000, i })
    end
    -- Tarantool 3 stops a fiber that goes a second without it.
    fiber.yield()
  until os.clock() > started + 1.5
end

local function work()
  local started = os.clock()
  repeat
    string.rep("x", 1000):upper()
  until os.clock() > started + 0.1
end

local module = {}
function module.get_order()
  work()
end
module.put_order = (function()
  return function() work() end
end)()
rawset(_G, "api", module)

local writer = fiber.new(write_rows)
writer:set_joinable(true)
assert(writer:join())

local connection = require("net.box").connect("unix/:./box.sock")
connection:call("api.get_order")
connection:call("api.put_order")
os.exit(0)
