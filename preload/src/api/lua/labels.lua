-- `label` and `with_labels`. A trace cannot call a C function, and can call through the FFI. So
-- the arguments are left in `box`, which `apply` reads. It saves the labels that it replaces,
-- and gives their length, or a negative number for a bad value. Each result is tested, since the
-- JIT may drop a store to `box` that no guard follows.
local box, apply, address, vm, place, most_bytes, open_ffi = ...
local error, pcall, type = error, pcall, type

local saved
local function text() return box.old end
local has_ffi, ffi = pcall(open_ffi, "ffi")
if has_ffi then
  saved, text = ffi.new("char[?]", most_bytes), ffi.string
  apply = ffi.cast("int (*)(double, double, char *)", address)
end

local function label(key, value)
  if type(key) ~= "string" then
    error("bad argument #1 to 'label' (string expected, got " .. type(key) .. ")", 2)
  end
  box.key, box.value = key, value
  if apply(vm, place, saved) < 0 then
    error("bad argument #2 to 'label' (string, number, boolean or nil expected)", 2)
  end
end

local function finish(old, is_done, ...)
  box.key, box.value = false, old
  if apply(vm, place, saved) >= 0 and is_done then
    return ...
  end
  error((...), 0)
end

local function with_labels(labels, work, ...)
  if type(labels) ~= "table" or labels[1] ~= nil then
    error("bad argument #1 to 'with_labels' (a table with string keys expected)", 2)
  end
  box.key, box.value = true, labels
  local length = apply(vm, place, saved)
  if length < 0 then
    error("bad argument #1 to 'with_labels' (each value must be a string, number or boolean)", 2)
  end
  box.value = false
  return finish(text(saved, length), pcall(work, ...))
end

return { label = label, with_labels = with_labels }
