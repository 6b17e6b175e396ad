-- Chunks come and go, and their traces take each other's numbers and addresses. Each chunk makes
-- 100 tables on a line of its own, in a function that only its call names.
jit.opt.start("hotloop=5", "maxtrace=20")
local SOURCE = [[
local kept, make = { false }, (...)(%s function(i) local made = { i } return made end)
for i = 1, 100 do
  kept[1] = make(i)
  %s
end]]

local function same(value) return value end

for chunk = 1, 600 do
  local body = ("kept[1] = i * 3 + #kept\n"):rep(chunk % 11)
  local source = SOURCE:format(("\n"):rep(chunk % 7 + 1), body)
  assert(loadstring(source, "=chunk" .. chunk))(same)
  if chunk % 50 == 0 then
    jit.flush()
  elseif chunk % 100 > 70 then
    collectgarbage()
  end
end
