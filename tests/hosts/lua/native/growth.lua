-- The Lua heap stays level, while `thumbnail` leaks from malloc, `pin` holds tuples, and `store`
-- inserts some. Prints by how much Tarantool's own count of its arena has grown.
local ffi, fiber = require("ffi"), require("fiber")
dofile("instance.lua")
ffi.cdef("void *malloc(size_t); void free(void *);")
local space = box.schema.space.create("rows")
space:create_index("primary")
local pinned, big = {}, ("x"):rep(40000)

local function thumbnail() ffi.fill(ffi.C.malloc(100 * 1024), 100 * 1024, 1) end
local function scratch() ffi.C.free(ffi.C.malloc(200 * 1024)) end
local function pin(i) pinned[i] = box.tuple.new({ i, big }) end
local function store(i) space:insert({ i, big:sub(20001) }) end

local before = box.slab.info().arena_used
for i = 1, 1000 do
  thumbnail()
  scratch()
  pin(i)
  store(i)
  fiber.sleep(0.001)
end
print(box.slab.info().arena_used - before, #pinned)
os.exit(0)
