-- One hot loop that inlines two functions, with no call, load or branch to tell them apart by.
-- Each step waits for the last, and `heavy` takes three times as many as `light`.
local function light(x)
  x = (x * 0.5 + 1) * 0.75 + 2
  return (x * 0.25 + 3) * 0.125 + 4
end

local function heavy(x)
  x = (x * 0.5 + 5) * 0.75 + 6
  x = (x * 0.25 + 7) * 0.125 + 8
  x = (x * 0.5 + 9) * 0.75 + 10
  x = (x * 0.25 + 11) * 0.125 + 12
  x = (x * 0.5 + 13) * 0.75 + 14
  return (x * 0.25 + 15) * 0.125 + 16
end

local x = 1
repeat
  for _ = 1, 1e6 do
    x = light(x)
    x = heavy(x)
  end
until os.clock() > 1.5
print(x > 0)
