-- An nginx handler that computes, and answers with the result.
local function add_up()
  local sum = 0.5
  for i = 1, 2e6 do
    sum = sum + 1 / i
  end
  return sum
end
ngx.sleep(0.002)
ngx.say(("%a"):format(add_up()))
