-- `label` and `with_labels`. A trace cannot call a C function, and can call through the FFI. So
-- the arguments are left in `box`, which `apply` reads. It gives the labels that it has replaced.
local box, apply, address, vm, place, most_bytes, open_ffi = ...
local error, pcall, type = error, pcall, type

local change = apply
local has_ffi, ffi = false, nil
if pcall and open_ffi then
  has_ffi, ffi = pcall(open_ffi, "ffi")
end
if has_ffi then
  local saved, text = ffi.new("char[?]", most_bytes), ffi.string
  local call = ffi.cast("int (*)(double, double, char *)", address)
  change = function(needs_old)
    local length = call(vm, place, saved)
    if length < 0 then
      return nil
    end
    return needs_old and text(saved, length) or ""
  end
end

local function label(key, value)
  if type(key) ~= "string" then
    error("bad argument #1 to 'label' (string expected, got " .. type(key) .. ")", 2)
  end
  box.key, box.value = key, value
  if not change(false) then
    error("bad argument #2 to 'label' (string, number, boolean or nil expected)", 2)
  end
end

local function finish(old, is_done, ...)
  box.key, box.value = false, old
  if change(false) and is_done then
    return ...
  end
  error((...), 0)
end

local function with_labels(labels, work, ...)
  if type(labels) ~= "table" or labels[1] ~= nil then
    error("bad argument #1 to 'with_labels' (a table with string keys expected)", 2)
  end
  box.key, box.value = true, labels
  local old = change(true)
  box.value = false
  if not old then
    error("bad argument #1 to 'with_labels' (each value must be a string, number or boolean)", 2)
  end
  return finish(old, pcall(work, ...))
end

return { label = label, with_labels = with_labels }
