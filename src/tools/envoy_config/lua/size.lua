-- Envoy admits a request whose call is too large for Weir.
local function size(request, most, names)
  for _, name in ipairs(names) do
    local value = request:headers():get(name) or ""
    if #(name == ":path" and value:match("^[^?]*") or value) > most then
      return name .. " is too long"
    end
  end
end
