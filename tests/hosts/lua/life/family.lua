-- Works in a parent, a forked child, a grandchild and a child that is a new program.
local common = require("common")
if arg[1] then return common.work_as("executed") end

common.work_as("parent")
common.fork(function()
  common.work_as("child")
  common.fork(function() common.work_as("grandchild") end)
end)
assert(os.execute(arg[-1] .. " family.lua executed") == 0)
common.work_as("parent_again")
