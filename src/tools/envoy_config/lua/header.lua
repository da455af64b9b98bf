-- Leaves one value of a header, which Envoy and the application read alike.
local function header(request, name, commas)
  local headers = request:headers()
  remove(headers, name)
  local sent = headers:get(name) or ""
  if headers:getNumValues(name) > 1 or not commas and sent:find(",", 1, true) then
    return name .. " has several values"
  end
  local value = sent:find("%S") and sent:match("%S.*"):match(".*%S") or ""
  if value ~= sent then
    headers:replace(name, value)
  end
end
