-- Keeps Tarantool's network and WAL threads busy, and prints the CPU seconds that they used.
local clock, fio = require("clock"), require("fio")

-- A build without the feedback daemon refuses its option.
local feedback = box.internal.feedback_daemon and false
box.cfg({ listen = "unix/:./box.sock", log_level = 2, feedback_enabled = feedback })
box.schema.space.create("rows"):create_index("primary")
box.schema.user.grant("guest", "read,write", "universe")

local rows = require("net.box").connect("unix/:./box.sock").space.rows
local payload = require("digest").urandom(200)
while clock.proc() - clock.thread() < 0.5 do
  rows:replace({ 1, payload })
end

local nanoseconds = 0
for _, task in ipairs(fio.glob("/proc/self/task/*")) do
  local name = io.open(task .. "/comm"):read()
  if name == "wal" or name == "iproto" then
    nanoseconds = nanoseconds + io.open(task .. "/schedstat"):read("*n")
  end
end
print(nanoseconds / 1e9)
os.exit(0)
