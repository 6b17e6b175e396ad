-- Tarantool forks into the background, and its first process exits.
local common = require("common")
common.work_as("launcher")
box.cfg({
  background = true,
  log = "daemon.log",
  pid_file = "daemon.pid",
  work_dir = "data",
  wal_mode = "none",
  feedback_enabled = false,
})
common.work_as("daemon")
os.exit(0)
