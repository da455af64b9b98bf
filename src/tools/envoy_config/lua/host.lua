-- Counts a host in lower case, without its port and final dot.
local function host(request)
  local headers = request:headers()
  remove(headers, "x-forwarded-host")
  remove(headers, "forwarded")
  local sent = (headers:get(":authority") or ""):lower():gsub(":%d*$", "")
  local value = sent:find("^[%w_][%w_.-]*$") and sent:match(".*[^.]") or sent:match("^%[[%x:.]+%]$")
  if not value then
    return "the host is malformed"
  end
  request:streamInfo():dynamicMetadata():set("weir", "host", value)
end
