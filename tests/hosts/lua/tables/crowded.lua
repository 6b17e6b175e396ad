-- Traces that are slow to align and soon done with, and then one that is hot.
jit.opt.start("hotloop=2")
local SOURCE = "local kept, x = { false }, 0.5 for i = 1, ... do kept[1] = { i } "
  .. ("x = x * 0.999 + 0.5\n"):rep(150) .. " end return x"

for _ = 1, 600 do
  assert(loadstring(SOURCE, "=brief"))(10)
end
assert(loadstring(SOURCE, "=hot"))(10000)
