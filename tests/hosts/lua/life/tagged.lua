-- Each VM works under a name of its own. sysbench and wrk call these functions.
local common = require("common")
local function work(tag)
  common.work_as("tagged_" .. tag, 0.15)
  print("worked")
end

if sysbench then
  _G.thread_init = function(id) work(id) end
  _G.event = function() end
elseif wrk then
  local threads = 0
  _G.setup = function(thread)
    thread:set("tag", threads)
    threads = threads + 1
  end
  _G.response = function()
    work(_G.tag)
    wrk.thread:stop()
  end
else
  work(_G.tag)
end
