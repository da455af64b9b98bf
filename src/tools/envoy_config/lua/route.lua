-- Picks the constants of the longest prefix that holds the path. `routes` has the longest first.
local function route(request, routes)
  local metadata = request:streamInfo():dynamicMetadata()
  local value = metadata:get("weir").path:lower() .. "/"
  for _, it in ipairs(routes) do
    if value:sub(1, #it.prefix) == it.prefix and value:find("^[/.]", #it.prefix + 1) then
      for name, constant in pairs(it.constants) do
        metadata:set("weir", name, constant)
      end
      return
    end
  end
end
