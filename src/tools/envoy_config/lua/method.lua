-- Counts a method in upper case. Some applications obey an override and some do not, so it must agree.
local function method(request)
  local headers, overrides = request:headers(), {}
  local value = headers:get(":method"):upper()
  for key, other in pairs(headers) do
    if key:find("^x%Whttp%Wmethod$") or key:find("^x%W.*method%Woverride$") then
      table.insert(overrides, other)
    end
  end
  local query = decode((headers:get(":path") or ""):match("%?.*") or "")
  for other in query:gmatch("[?&;][_.]method=([^&;]*)") do
    table.insert(overrides, other)
  end
  for _, other in ipairs(overrides) do
    if other:upper() ~= value then
      return "the method is overridden"
    end
  end
  request:streamInfo():dynamicMetadata():set("weir", "method", value)
end
