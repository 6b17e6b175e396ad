-- Loads each library that its arguments name, lets go of it, and works on.
for _, path in ipairs(arg) do
  require("ffi").load(path)
end
collectgarbage()
collectgarbage()
loadstring([[
  local function spin()
    local stop = os.clock() + 0.1
    repeat for _ = 1, 1e5 do end until os.clock() > stop
  end
  spin()
]])()
print("survived")
