-- One trace that inlines 5,000 calls.
local lines = { "local function f1(x) return x * 0.999 + 0.5 end" }
for depth = 2, 10 do
  lines[depth] = ("local function f%d(x) local y = f%d(x) return y end"):format(depth, depth - 1)
end
local calls = (("x = f10(x) "):rep(10) .. "if x < 0 then return end "):rep(50)
lines[11] = "return function(x) for _ = 1, 1e4 do " .. calls .. " end return x end"
local run = assert(loadstring(table.concat(lines, "\n"), "=calls"))()
while os.clock() < 0.6 do run(1) end
