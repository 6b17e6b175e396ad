-- Runs in a scratch VM, and calls `look` at the moments that reveal the VM's layout.
-- A host with no `luaL_openlibs` passes the last three, and is sure to have only the base library.
local look, call_from_c, line_at, version, libraries = ...

if jit and jit.version_num < 20100 or not jit and (not version or version < "2.1") then
  error("it is older than LuaJIT 2.1", 0)
end
if jit then
  jit.off()
end

look("on the main thread, in a C function", jit and jit.version or "LuaJIT " .. version)
coroutine.resume(coroutine.create(function() look("coroutine") end))
call_from_c(function() look("nested") end)
look("collecting")
collectgarbage()
look("learn")

-- The walker must give the lines that the debug library does, through each kind of frame.
line_at = line_at or function(level)
  local frame = debug.getinfo(level + 1, "l")
  return frame and frame.currentline
end
local function lines(level)
  local line = line_at(level + 1)
  if not line then
    return ""
  end
  return (line > 0 and line .. " " or "") .. lines(level + 2)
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
for name in pairs(package and package.preload or {}) do
  local found, module = pcall(require, name)
  if found and type(module) == "function" then
    look("builtin", name, module)
  end
end
libraries = libraries or package.loaded
libraries._G, libraries.base, libraries.coroutine, libraries.jit = _G, nil, coroutine, jit
for name, module in pairs(libraries) do
  if type(module) == "table" then
    name_all(name == "_G" and "" or name .. ".", module)
  end
end
name_all("file:", io and getmetatable(io.stdout) or {})
name_all("", {
  ["ipairs iterator"] = ipairs({}),
  ["string.gmatch iterator"] = string and string.gmatch("", ""),
  ["coroutine.wrap"] = coroutine.wrap(index),
  ["io.lines iterator"] = io and io.stdin:lines(),
})
local ffi, buffer = libraries.ffi, libraries["string.buffer"]
if ffi and debug then
  name_all("ffi.", debug.getmetatable(ffi.typeof("int")))
  name_all("ffi.C.", debug.getmetatable(ffi.C))
end
if buffer and debug then
  name_all("buffer:", debug.getmetatable(buffer.new()))
end

if jit and pcall(jit.on) then
  -- Each limit is then found by its value.
  local limits = ""
  for name, value in pairs({
    maxtrace = 60001, maxrecord = 4003, maxirconst = 503, maxside = 101, maxsnap = 499,
    tryside = 7, loopunroll = 17, sizemcode = 68, maxmcode = 521,
  }) do
    jit.opt.start(name .. "=" .. value)
    limits = limits .. name .. "=" .. value .. " "
  end
  -- Nothing is left to the build's defaults.
  jit.opt.start(3, "hotloop=2", "hotexit=10", "instunroll=4")
  look("compiling", limits)
  local kept = {} -- luacheck: ignore 241 (it keeps the allocation from being sunk)
  for i = 1, 200 do
    local new = {}
    new.key = i
    kept[1] = new
  end
end
