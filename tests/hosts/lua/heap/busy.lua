-- Allocates without pause until the file `go` appears.
local work = dofile("restless.lua")
io.stdout:write("ready\n")
io.stdout:flush()
local round = 0
repeat
  round = round + 1
  work(round)
until os.remove("go")
io.stdout:write("done\n")
io.stdout:flush()
