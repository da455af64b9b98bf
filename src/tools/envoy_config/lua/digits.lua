-- An IPv6 address as 32 hexadecimal digits, or nothing if it is malformed.
local function digits(ip)
  local function pad(groups)
    return (groups:gsub("(%x+):?", function(group)
      return ("000" .. group):sub(-4)
    end))
  end
  ip = ip:lower():gsub(":(%d+)%.(%d+)%.(%d+)%.(%d+)$", function(a, b, c, d)
    return (":%02x%02x:%02x%02x"):format(a, b, c, d)
  end)
  local head, tail = ip:match("^(.-)::(.*)")
  local hex = pad(head or ip)
  if tail then
    tail = pad(tail)
    hex = hex .. ("0"):rep(32 - #hex - #tail) .. tail
  end
  return #hex == 32 and not ip:find("%x%x%x%x%x") and hex:match("^%x+$") or nil
end
