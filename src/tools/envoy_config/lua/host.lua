-- A name that ends in a number is an IPv4 address, of which 127.1 and 0x7f.0.0.1 are other spellings.
local function respelt(name)
  local last = ("." .. name):match(".*%.(.*)")
  if not last:find("^%d+$") and not last:find("^0x%x*$") then
    return false
  end
  for number in name:gmatch("%d+") do
    if number:find("^0.") or tonumber(number) > 255 then
      return true
    end
  end
  return not name:find("^%d+%.%d+%.%d+%.%d+$")
end

-- Counts a host in lower case, without its port and final dot, and an address in its shortest form.
local function host(request)
  local headers = request:headers()
  remove(headers, "x-forwarded-host")
  remove(headers, "forwarded")
  local sent = (headers:get(":authority") or ""):lower():gsub(":%d*$", "")
  local value = sent:find("^[%w_][%w_.-]*$") and sent:match(".*[^.]")
  local hex = sent:find("^%[[%x:.]+%]$") and digits(sent:sub(2, -2))
  if hex then
    value = shortest(hex):gsub("^.*:.*$", "[%0]")
  elseif not value or respelt(value) then
    return "the host is malformed"
  end
  request:streamInfo():dynamicMetadata():set("weir", "host", value)
end
