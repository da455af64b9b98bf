-- Any number of spaces may follow the scheme, and only parameters have commas between them.
local function authorization(request)
  local scheme, gap, rest = (request:headers():get("authorization") or ""):match("^%s*(%S+)(%s+)(.*)")
  if scheme and gap ~= " " then
    request:headers():replace("authorization", scheme .. " " .. rest)
  end
  return header(request, "authorization", scheme and rest:find("^[%w_-]+=[^,=]"))
end
