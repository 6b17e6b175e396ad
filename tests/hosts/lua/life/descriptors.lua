-- Closes every descriptor, and fills every number with a file of its own.
local common = require("common")
local C = require("ffi").C
local LAST, WRITE_ONLY = 1000, 1

common.work_as("before")
for descriptor = 0, LAST do C.close(descriptor) end
for descriptor = 0, LAST do assert(C.open("own", WRITE_ONLY) == descriptor) end
common.work_as("after", 0.5)
common.fork(function() common.work_as("child") end)
for descriptor = 0, LAST do assert(C.close(descriptor) == 0) end
