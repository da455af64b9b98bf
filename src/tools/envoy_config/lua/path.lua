-- Counts a path in one spelling, and rejects one that applications resolve in different ways.
local function path(request)
  local headers = request:headers()
  remove(headers, "x-original-url")
  remove(headers, "x-rewrite-url")
  local sent = (headers:get(":path") or "/"):match("^[^?#]*")
  local value = decode(sent)
  local ambiguous = value:find("%c") or sent:find("%%[uU]%x%x%x%x")
  for parameters in sent:lower():gmatch(";[^/]*") do
    ambiguous = ambiguous or parameters:find("%%2f") or parameters:find("%%5c")
  end
  value = value:gsub("\\", "/"):gsub(";[^/]*", ""):gsub("//+", "/")
  if ambiguous or (value .. "/"):find("/%.%.?/") then
    return "the path is ambiguous"
  end
  value = value:gsub('[ "#%%<>?`{}\128-\255]', function(byte)
    return ("%%%02X"):format(byte:byte())
  end)
  request:streamInfo():dynamicMetadata():set("weir", "path", value)
end
