-- Closes every descriptor, and fills every number with a file of its own. With `shared`, it lets
-- another thread take some of the numbers first.
-- usage: descriptors.lua [shared]
local common = require("common")
local C = require("ffi").C
local LAST, WRITE_ONLY = 1000, 1

common.work_as("before")
for descriptor = 0, LAST do C.close(descriptor) end
local own = {}
repeat
  own[#own + 1] = C.open("own", WRITE_ONLY)
  assert(own[#own] == #own - 1 or arg[1] == "shared" and own[#own] >= 0)
until own[#own] >= LAST
common.work_as("after", 0.5)
common.fork(function() common.work_as("child") end)
for _, descriptor in ipairs(own) do assert(C.close(descriptor) == 0) end
