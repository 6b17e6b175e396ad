-- Allocates 123 tables, and at once ends in the way named.
-- usage: ending.lua [return|exit|error|close]
jit.off()
local ending = arg and arg[1]
local kept = require("table.new")(123, 0)
rawset(_G, "kept", kept)

local function last_words()
  for i = 1, 123 do kept[i] = {} end
end

io.write("ending\n")
last_words()
if ending == "exit" then os.exit(7) end
if ending == "error" then error("on purpose") end
if ending == "close" then os.exit(9, true) end
