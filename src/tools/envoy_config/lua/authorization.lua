-- The parameters that name the client, of which the first that is present counts.
local NAMED_BY = {
  ["aws4-hmac-sha256"] = {"credential"},
  digest = {"username"},
  hawk = {"id"},
  oauth = {"oauth_token", "oauth_consumer_key"},
  signature = {"keyid"},
  token = {"token"},
}

-- The value that names the client in a list of parameters. The client can vary the others at will.
local function parameter(scheme, list)
  local values, count, only, at = {}, 0, nil, 1
  list = list:gsub('\\"', "'"):gsub("\\(.)", "%1") .. ","
  while not list:find("^[%s,]*$", at) do
    local name, start = list:match("^[%s,]*([%w_*-]+)%s*=%s*()", at)
    if not name or values[name:lower()] then
      return nil
    end
    only, at = list:match('^"([^"]*)"%s*,()', start)
    if not only then
      only, at = list:match('^([^%s,"]*)%s*,()', start)
    end
    if not only then
      return nil
    end
    values[name:lower()], count = only, count + 1
  end
  for _, name in ipairs(NAMED_BY[scheme] or {}) do
    if (values[name] or "") ~= "" then
      return values[name]
    end
  end
  return count == 1 and only or nil
end

-- Decoders pass over stray characters, the padding and the unused bits of the last character.
local function base64(text)
  local body = text:match("^([%w+/]+)=*$") or "="
  local last = ({[0] = "[^=]$", [2] = "[AQgw]$", [3] = "[AEIMQUYcgkosw048]$"})[#body % 4]
  return last and body:find(last) and body .. ("="):rep(-#body % 4)
end

-- A bearer token may have `=` anywhere, and only `token=` is ever read as a parameter.
local function name_pattern(scheme)
  return scheme == "bearer" and "^[Tt][Oo][Kk][Ee][Nn]" or "^[%w_*-]+"
end

-- `a=b` is a credential to some applications and a parameter to others, so it counts as `b` everywhere.
local function unnamed(scheme, text)
  local at, rest = 1, 1
  while rest do
    at, rest = rest, text:match(name_pattern(scheme) .. "=()[^=]", rest)
  end
  return text:sub(at)
end

local function credential(scheme, text)
  if scheme == "basic" then
    return base64(text)
  end
  if not text:find(name_pattern(scheme) .. "%s*=%s*[^%s=]") and not text:find(",", 1, true) then
    return not text:find("%s") and (text:match('^"(.*)"$') or text)
  end
  local value = parameter(scheme, text)
  if value and scheme == "oauth" then
    return decode(value)
  elseif value and scheme == "aws4-hmac-sha256" then
    return value:match("^[^/]*") -- The date and the region follow.
  end
  return value
end

-- Counts the scheme and the credential in a header of their own, which Envoy does not pass on.
local function authorization(request)
  local headers = request:headers()
  local problem = header(request, "authorization", true)
  local value = headers:get("authorization") or ""
  local scheme, text = value:match("^([^%s,]+)%s+(.*)")
  if scheme then
    scheme = scheme:lower()
    text = credential(scheme, text)
    value = text and not text:find('[%c;"]') and scheme:gsub("^%l", string.upper) .. " " .. unnamed(scheme, text)
  end
  if problem or not value or not scheme and value:find(",", 1, true) then
    return problem or "authorization is ambiguous"
  end
  headers:replace("x-weir-authorization", value)
end
