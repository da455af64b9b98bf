-- Envoy admits a request whose call is too large for Weir.
local function size(request, most)
  local total = 0
  for _, value in pairs(request:headers()) do
    total = total + #value
  end
  return total > most and "the headers are too large"
end
