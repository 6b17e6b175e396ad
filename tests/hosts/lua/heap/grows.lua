-- Keeps `arg[1]` MiB, or as many as it can get. `arg[2]` is Lua to run after that.
package.loaded.app = { hoard = {} }
local function hoard()
  for number = 1, tonumber(arg[1]) do
    package.loaded.app.hoard[number] = ("h"):rep(1024 * 1024 + number)
  end
end
print((pcall(hoard)))
assert(loadstring(arg[2] or ""))()
