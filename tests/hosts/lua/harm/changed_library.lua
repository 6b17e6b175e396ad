-- Arguments: what happens to the file of ./plugin.so, which this loads.
local ffi = require "ffi"
ffi.cdef [[
  void *dlopen(const char *, int); void *dlsym(void *, const char *); int dlclose(void *);
  int usleep(int); int truncate(const char *, long); void _exit(int);
]]
local handle = ffi.C.dlopen("./plugin.so", 2)
local function call(name, ...)
  local signature = ... and "int (*)(int (*)(void))" or "void (*)(void)"
  ffi.cast(signature, ffi.C.dlsym(handle, name))(...)
end

local changes = {}

function changes.truncated_after_unloading()
  call("first_spin")
  ffi.C.usleep(250000)
  call("second_spin")
  ffi.C.dlclose(handle)
  ffi.C.truncate("plugin.so", 0)
  ffi.C.usleep(250000)
end

function changes.truncated_on_the_stack()
  call("call_back", function()
    ffi.C.truncate("plugin.so", 0)
    local stop = os.clock() + 0.1
    repeat _G.garbage = { stop } until os.clock() > stop
    print("survived")
    io.stdout:flush()
    ffi.C._exit(0)
  end)
end

function changes.replaced()
  assert(os.rename("other.so", "plugin.so"))
  call("first_spin")
  call("second_spin")
  ffi.C.usleep(250000)
end

changes[arg[1]]()
print("survived")
