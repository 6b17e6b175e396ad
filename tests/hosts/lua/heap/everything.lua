-- Holds every kind of object, in each way that the collector knows.
local pause = dofile("pause.lua")
local has_ffi, ffi = pcall(require, "ffi")
local has_buffer, buffer = pcall(require, "string.buffer")

local function megabytes(count, letter)
  return letter:rep(count * 1024 * 1024)
end

local app = { small = {}, coroutines = {} }
package.loaded.app = app

local function fill()
  for index = 1, tonumber(arg[1]) or 300 do
    local record = { index, ("x"):rep(index), name = "n" .. index, [index + 0.5] = { [{}] = true } }
    record.get = function() return record, index end
    record.proxy = newproxy(true)
    if has_ffi then
      record.numbers = ffi.new("double[?]", index)
      record.boxed = ffi.gc(ffi.new("int64_t[1]"), record.get)
      record.aligned = ffi.new("struct { char c; } __attribute__((aligned(64)))")
    end
    if has_buffer then
      record.buffer = buffer.new():put(record[2])
    end
    record.name = nil
    app.small[index] = record
  end

  local secret = megabytes(9, "u")
  function app.reveal() return secret end
  app.typed = setmetatable({}, { extra = megabytes(8, "m") })
  app.sandboxed = setfenv(loadstring("return 1"), { extra = megabytes(7, "e") })
  app.by_key = { [{ megabytes(6, "k") }] = true }
  debug.getregistry().kept = megabytes(5, "r")

  local function worker(letter)
    local job = megabytes(1, letter)
    local function peek() return job end
    coroutine.yield()
    return peek
  end
  for index, letter in ipairs({ "a", "b", "c", "d" }) do
    app.coroutines[index] = coroutine.create(worker)
    coroutine.resume(app.coroutines[index], letter)
  end

  app.strong = { megabytes(3, "s") }
  app.weak_values = setmetatable({ app.strong }, { __mode = "v" })
  app.weak_keys = setmetatable({ [app.strong] = true }, { __mode = "k" })
  local both = { megabytes(2, "b") }
  app.left, app.right = { part = both }, { piece = both }

  for _ = 1, 100 do
    app.list = { next = app.list }
  end
end

if has_ffi then
  app.callback = ffi.cast("int (*)(int)", function(number) return number end)
  app.callback(7)
end

fill()
pause()
