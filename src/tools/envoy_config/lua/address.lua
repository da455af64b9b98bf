-- An IPv6 address as 32 hexadecimal digits.
local function digits(ip)
  local function pad(groups)
    return (groups:gsub("(%x+):?", function(group)
      return ("000" .. group):sub(-4)
    end))
  end
  local head, tail = ip:match("^(.-)::(.*)")
  head, tail = pad(head or ip), pad(tail or "")
  return head .. ("0"):rep(32 - #head - #tail) .. tail
end

-- An IPv6 client has a whole /64, so that is counted, except in the ranges of `whole`.
local function counted(ip, whole)
  if ip:find(".", 1, true) then
    return ip:match("[%d.]+$")
  end
  local hex = digits(ip)
  for _, range in ipairs(whole) do
    if range[1] <= hex and hex <= range[2] then
      return ip
    end
  end
  if hex:find("^0064ff9b0000000000000000") then
    return ip -- NAT64 puts every IPv4 client in one /64.
  end
  local network = hex:sub(1, 16):gsub("%x%x%x%x", function(group)
    return ("%x:"):format(tonumber(group, 16))
  end)
  while network:find(":0:$") do
    network = network:sub(1, -3)
  end
  return (network == "0:" and ":" or network) .. ":/64"
end

local function address(request, name, whole)
  local peer = request:streamInfo():downstreamRemoteAddress()
  local ip = peer:match("^%[([%x:.]+)") or peer:match("^[^:]*")
  request:streamInfo():dynamicMetadata():set("weir", name, counted(ip, whole))
end
