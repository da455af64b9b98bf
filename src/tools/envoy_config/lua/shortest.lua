-- Writes 32 digits as RFC 5952 does, but an IPv4 address that is mapped into IPv6 as IPv4.
local function shortest(hex)
  if hex:find("^00000000000000000000ffff") then
    local dotted = hex:sub(25):gsub("%x%x", function(byte)
      return "." .. tonumber(byte, 16)
    end)
    return dotted:sub(2)
  end
  local text = ":" .. hex:gsub("%x%x%x%x", function(group)
    return ("%x:"):format(tonumber(group, 16))
  end)
  for zeros = 8, 2, -1 do
    local from, to = text:find(":" .. ("0:"):rep(zeros), 1, true)
    if from then
      return text:sub(2, from - 1) .. "::" .. text:sub(to + 1, -2)
    end
  end
  return text:sub(2, -2)
end
