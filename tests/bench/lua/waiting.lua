-- An nginx handler that waits once, as for a database, and then answers.
ngx.sleep(0.001)
local items = {}
for id = 1, 20 do
  items[id] = ('{"id":%d,"name":"%s"}'):format(id, "guest-" .. id)
end
ngx.say("[", table.concat(items, ","), "]")
