-- Runs in a scratch VM, and calls `look` at the moments that reveal the VM's layout.
local look = ...

if not jit or jit.version_num < 20100 then
  error("it is older than LuaJIT 2.1", 0)
end
jit.off()

look("on the main thread, in a C function", jit.version)
coroutine.resume(coroutine.create(function() look("coroutine") end))
string.gsub("a", "a", function() look("nested") end)
look("collecting")
collectgarbage()
look("learn")

-- The walker must give the lines that the debug library does, through each kind of frame.
local function lines(level)
  local frame = debug.getinfo(level + 1, "l")
  if not frame then
    return ""
  end
  return (frame.currentline > 0 and frame.currentline .. " " or "") .. lines(level + 2)
end
local object = setmetatable({}, { __index = function(...) look("check", lines(1), ...) end })
local function index() return object.field end
coroutine.wrap(function(resumer) look("expect", resumer) pcall(index) end)(lines(1))

look("loads")
loadstring("")
load(function() end)
look("loaded")

local function name_all(prefix, functions)
  for key, value in pairs(functions) do
    if type(value) == "function" then
      look("builtin", prefix .. key, value)
    end
  end
end
for name in pairs(package.preload) do
  local found, module = pcall(require, name)
  if found and type(module) == "function" then
    look("builtin", name, module)
  end
end
for name, module in pairs(package.loaded) do
  if type(module) == "table" then
    name_all(name == "_G" and "" or name .. ".", module)
  end
end
name_all("file:", getmetatable(io.stdout))
name_all("", {
  ["ipairs iterator"] = ipairs({}),
  ["string.gmatch iterator"] = string.gmatch("", ""),
  ["coroutine.wrap"] = coroutine.wrap(index),
  ["io.lines iterator"] = io.stdin:lines(),
})
local ffi, buffer = package.loaded.ffi, package.loaded["string.buffer"]
if ffi then
  name_all("ffi.", debug.getmetatable(ffi.typeof("int")))
  name_all("ffi.C.", debug.getmetatable(ffi.C))
end
if buffer then
  name_all("buffer:", debug.getmetatable(buffer.new()))
end

if pcall(jit.on) then
  jit.opt.start("hotloop=2")
  look("compiling")
  local kept = {} -- luacheck: ignore 241 (it keeps the allocation from being sunk)
  for i = 1, 200 do
    local new = {}
    new.key = i
    kept[1] = new
  end
end
