-- An IPv6 client has a whole /64, so that is counted, except in the ranges of `whole`.
local function counted(ip, whole)
  local hex = ip:find(":", 1, true) and digits(ip)
  if not hex then
    return ip
  end
  -- A mapped address and NAT64 each put every IPv4 client in one /64.
  local alone = hex:find("^00000000000000000000ffff") or hex:find("^0064ff9b0000000000000000")
  for _, range in ipairs(whole) do
    alone = alone or range[1] <= hex and hex <= range[2]
  end
  return alone and shortest(hex) or shortest(hex:sub(1, 16) .. ("0"):rep(16)) .. "/64"
end

-- Envoy cannot read a forwarded address with a port or brackets, and takes the balancer's instead.
local function forwarded(request, hops)
  local list = {}
  for entry in ((request:headers():get("x-forwarded-for") or "") .. ","):gmatch("([^,]*),") do
    table.insert(list, entry)
  end
  local entry = list[#list - hops] or "" -- Envoy has added one itself.
  local ipv4 = entry:match("^%s*(%d+%.%d+%.%d+%.%d+):%d+%s*$")
  local ip = ipv4 and "::ffff:" .. ipv4 or entry:match("^%s*%[([%x:.]+)%]")
  return ip and digits(ip) and ip
end

local function address(request, name, whole, hops)
  local peer = request:streamInfo():downstreamRemoteAddress()
  -- The port is 0 when Envoy has read the address from the header.
  local ip = hops > 0 and not peer:find(":0$") and forwarded(request, hops)
  ip = ip or peer:match("^%[([%x:.]+)") or peer:match("^[^:]*")
  request:streamInfo():dynamicMetadata():set("weir", name, counted(ip, whole))
end
