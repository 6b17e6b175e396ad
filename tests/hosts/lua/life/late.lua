-- Loads the library, whose path is the argument, in the middle of its work.
local common = require("common")
common.work_as("before")
common.library = require("ffi").load(arg[1])
common.work_as("after", 0.3)
