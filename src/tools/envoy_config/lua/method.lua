-- Counts a method in upper case. Some applications obey an override and some do not, so it must agree.
local function method(request)
  local headers, overrides = request:headers(), {}
  local value = headers:get(":method"):upper()
  for key, other in pairs(headers) do
    if key:find("^x%Whttp%Wmethod$") or key:find("^x%W.*method%Woverride$") then
      table.insert(overrides, other)
    end
  end
  local query = (headers:get(":path") or ""):match("%?(.*)") or ""
  for pair in query:gmatch("[^&;]+") do
    local name, other = pair:gsub("%+", " "):match("^([^=]*)=(.+)")
    -- PHP skips the spaces before a name, reads its dot as `_`, and ends it at a bracket or a NUL.
    if name and (decode(name) .. "["):find("^ *[_.]method[%z[]") then
      table.insert(overrides, decode(other))
    end
  end
  for _, other in ipairs(overrides) do
    if other:upper() ~= value then
      return "the method is overridden"
    end
  end
  request:streamInfo():dynamicMetadata():set("weir", "method", value)
end
