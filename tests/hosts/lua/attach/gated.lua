-- Runs script.lua, which is loaded before the file `go` appears.
local script = assert(loadfile("script.lua"))
io.stdout:write("ready\n")
io.stdout:flush()
os.execute("until rm go 2>/dev/null; do sleep 0.02; done")
script()
