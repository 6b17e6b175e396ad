-- Gives a function that makes, grows and drops objects of many kinds, and checks those it keeps.
local kept = {}
-- nginx has its own under the usual names, which keep every coroutine until the request ends.
local wrap = rawget(coroutine, "_wrap") or coroutine.wrap
local yield = rawget(coroutine, "_yield") or coroutine.yield

local function generate(number)
  while true do
    number = number + yield(number)
  end
end

return function(round)
  for slot = 1, 500 do
    local old = kept[slot]
    assert(not old or old.text == old.describe() and old.next(0) == old.number)
    local number = round * 1000 + slot
    local record = { number = number, text = "n" .. number, next = wrap(generate) }
    function record.describe() return "n" .. number end
    record.next(number)
    for index = 1, slot % 40 do
      record[index], record["k" .. index] = { index }, index
    end
    kept[slot] = record
  end
  assert(loadstring("local sum = 0 for i = 1, 200 do sum = sum + i end return sum"))()
end
