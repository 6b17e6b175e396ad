-- Keeps calling the C function `arg[2]` of the library `arg[1]`.
local entry = assert(package.loadlib(arg[1], arg[2]))

local function caller()
  pcall(entry)
end

local stop = os.clock() + 0.3
repeat
  for _ = 1, 10 do caller() end
until os.clock() > stop
