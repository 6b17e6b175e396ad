-- An nginx handler that reads its arguments and builds a small JSON answer.
local function render(item)
  return ('{"id":%d,"name":"%s"}'):format(item.id, item.name)
end

local user = ngx.req.get_uri_args().user or "guest"
local items = {}
for id = 1, 20 do
  items[id] = render({ id = id, name = user .. "-" .. id })
end
ngx.say("[", table.concat(items, ","), "]")
