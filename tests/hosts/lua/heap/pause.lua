-- Collects, prints the heap's size in bytes, and stands still until the file `go` appears.
return function()
  for _ = 1, 4 do
    collectgarbage()
  end
  collectgarbage("stop")
  -- The first number to be written may need a buffer.
  io.stdout:write("paused ", 0.5, " ")
  io.stdout:write(collectgarbage("count") * 1024, "\n")
  io.stdout:flush()
  os.execute("until rm go 2>/dev/null; do sleep 0.02; done")
  collectgarbage("restart")
end
