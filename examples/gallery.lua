-- A gallery whose process grows while its Lua heap stays level. Run: tarantool gallery.lua
local ffi, fiber, fio = require("ffi"), require("fiber"), require("fio")
ffi.cdef("void *malloc(size_t);")

local folder = fio.tempdir()
box.cfg({ memtx_dir = folder, wal_mode = "none", log_level = 1 })
local pictures = box.schema.space.create("pictures")
pictures:create_index("primary")

local function thumbnail()
  local pixels = ffi.C.malloc(100 * 1024)
  ffi.fill(pixels, 100 * 1024, 1)
end

local function upload(id)
  pictures:insert({ id, ("x"):rep(20000) })
  thumbnail()
end

for id = 1, 1000 do
  upload(id)
  fiber.sleep(0.001)
end
fio.rmtree(folder)
os.exit(0)
