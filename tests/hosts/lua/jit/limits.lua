-- A loop that meets one limit of the compiler. The first argument names it, and the rest go to
-- jit.opt.
local function repeated(times, line)
  local lines = {}
  for number = 1, times do
    lines[number] = line:gsub("N", number):gsub("P", number - 1)
  end
  return table.concat(lines, "\n")
end

-- What comes before the loop, and its body.
local programs = {
  instructions = { "", repeated(1100, "s = (s + i) * i % 1000") },
  constants = { "", repeated(400, "s = s * 0.5 + N.5") },
  some_exits = { "", repeated(100, "if s > -1 then s = s + 1 end") },
  many_exits = { "", repeated(600, "if s > -1 then s = s + 1 end") },
  code = { "", repeated(300, "s = (s + i) * i % 1000") },
  tail_calls = {
    "local function f0(x) return x end\n" .. repeated(20, "local function fN(x) return fP(x) end"),
    "s = s + f20(i)",
  },
  mixed_keys = { "local t = { 1, 2, 3 }", "t[-(i % 2) - 1] = i" },
  keys_apart = { "local t = {}", "t[-(i % 2) - 1] = i" },
}

local before, body = unpack(programs[arg[1]])
local source = ("%s\nreturn function() local s = 0 for i = 1, 500 do\n%s\nend end"):format(
  before, body)
local loop = assert(loadstring(source, "=loop"))()
jit.flush()
jit.opt.start("maxrecord=4000", "maxirconst=500", "maxsnap=500", "loopunroll=15", unpack(arg, 2))
for _ = 1, 4 do
  loop()
end
